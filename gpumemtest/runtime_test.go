//go:build linux && cgo

package gpumemtest_test

import (
	"strings"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

const leaky, tidy = 0, 1

// withRuntime runs a test in a fresh process, against a library that nvcc builds.
func withRuntime(
	t *testing.T, w want, flags []string, test func(t *testing.T, work func(name string, tidy uintptr) func()),
) {
	cudatest.OnlyReal(t)
	w.Then = cudatest.Show
	cudatest.Child(t, w, func(t *testing.T) {
		call := caller(t, buildWithRuntime(t, flags...))
		test(t, func(name string, tidy uintptr) func() { return func() { call(name, tidy) } })
	})
}

func buildWithRuntime(t *testing.T, flags ...string) *cuda.Library {
	args := []string{
		"-Xcompiler=-fPIC", "-arch=native", "-cudart=static", "testdata/runtime.cu", "-lcuda", "-lcublas", "-lcufft",
	}
	return cudatest.Build(t, "libmodel.so", "nvcc", append(args, flags...)...)
}

func TestCUDARuntimeLibrary(t *testing.T) {
	t.Parallel()
	for _, streams := range []string{"legacy", "per-thread"} {
		t.Run(streams, func(t *testing.T) {
			withRuntime(t, want{Status: "PASS"}, []string{"--default-stream=" + streams}, runtimeVerdicts)
		})
	}
}

func runtimeVerdicts(t *testing.T, work func(string, uintptr) func()) {
	// The first of these is also the process's first use of CUDA.
	for _, c := range []struct{ name, leak string }{
		{"blas", "3 allocations"},
		{"plain", "1 B in 1 allocation on"},
		{"pitched", "5 KiB in 1 allocation on"},
		{"pinned", "4 KiB in 1 allocation on"},
		{"registered", "8 KiB in 1 allocation on"},
		{"array", "16 KiB in 1 allocation on"},
		{"mipmapped", "1.25 KiB in 1 allocation on"},
		{"async", "1000 B in 1 allocation on"},
		{"pooled", "2000 B in 1 allocation on"},
		{"mapped", "2 MiB in 1 allocation and 1 address range on"},
		{"stream", "leaked 1 stream on"},
		{"event", "leaked 1 event on"},
		{"threaded", "300 B in 1 allocation on"},
		{"early_return", "400 B in 1 allocation on"},
		{"graph_captured", "500 B in 1 allocation on"},
		{"graph_auto_freed", "600 B in 1 allocation on"},
		{"vectors", "4000 B in 1 allocation on"},
		{"large_stack", "4 B in 1 allocation on"},
	} {
		clean := measure(t, work(c.name, tidy))
		passes(t, clean)
		leaked := measure(t, work(c.name, leaky))
		fails(t, leaked, c.leak, "libmodel.so")
		switch c.name {
		case "blas":
			fails(t, leaked, "libcublas.so")
			t.Log(clean.Notes, leaked.Err())
		case "large_stack":
			notes(t, clean, "model::deep(int*, int) made the driver grow")
		case "graph_captured":
			equal(t, "the graph's copies", clean.Copies.HostToDevice, gpumemtest.Copied{Calls: 3, Bytes: 1500})
		case "vectors":
			equal(t, "the bytes in", clean.Copies.HostToDevice.Bytes, 8000)
			equal(t, "the bytes out", clean.Copies.DeviceToHost.Bytes, 4000)
			equal(t, "the kernel", clean.Kernels[0].Name, "void model::add<float>(float*, float const*, int)")
			equal(t, "a note on the heap", strings.Contains(strings.Join(clean.Notes, ""), "heap"), false)
		}
	}
	for _, inferred := range []uintptr{0, 1} {
		equal(t, "the symbol's copies", measure(t, work("symbols", inferred)).Copies, copies(64, 32, 0))
	}
	notes(t, measure(t, work("heap", tidy)), "model::scratch(int) can use the in-kernel heap")
	passes(t, measure(t, work("heap", tidy), gpumemtest.DeviceHeap()))
	fails(t, measure(t, work("heap", leaky), gpumemtest.DeviceHeap()), "in-kernel heap", "model::scratch(int)")

	cached := measure(t, work("fft", tidy), gpumemtest.Warmup(1))
	passes(t, cached)
	t.Log(cached.Notes)
	fails(t, measure(t, work("fft", leaky), gpumemtest.Warmup(1)), "libcufft.so")
}

func TestFailEachAllocAgainstCudaMalloc(t *testing.T) {
	says := []string{
		"failed each of 2 allocations in turn",
		"when allocation 2 of 2 (cuMemAlloc at ",
		"leaked 700 B",
		"two_buffers",
	}
	w := want{Status: "FAIL", Says: says, Omits: []string{"allocation 1 of", " gave "}}
	withRuntime(t, w, nil, func(t *testing.T, work func(string, uintptr) func()) {
		gpumemtest.FailEachAlloc(t, work("two_buffers", tidy))
		gpumemtest.FailEachAlloc(t, work("two_buffers", leaky))
	})
}
