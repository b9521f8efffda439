//go:build linux && cgo

package gpumemtest_test

import (
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// A native thread waits only milliseconds for Go to read the footprint. The preloaded library makes that 25 s.
func TestFootprintCountsANativeThreadsSpike(t *testing.T) {
	const name = "libspike.so"
	path := cudatest.Compile(t, name, "cc", "-fPIC", "-Wl,-soname,"+name, "testdata/spike.c", "-lpthread")
	cudatest.Child(t, want{Env: []string{"LD_PRELOAD=" + path}, Status: "PASS"}, func(t *testing.T) {
		call := startNative(t, cudatest.Open(t), cuda.Loaded(name))
		for range 5 { // without the wait, Go could still be in time by luck
			r := measure(t, func() { call("spike_on_thread", 256*MiB) }, gpumemtest.MaxFootprint(128*MiB))
			fails(t, r, "MaxFootprint is 128 MiB", "256 MiB asked for")
		}
	})
}
