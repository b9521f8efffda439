// Package heap shows a kernel that calls malloc without free. No counter of the driver shows
// that, until some later kernel finds the heap full.
package heap

import (
	_ "embed"
	"errors"
	"testing"

	"github.com/gpumem/gpumem/cudaglue"
	"github.com/gpumem/gpumem/gpumemtest"
)

//go:embed forget.ptx
var ptx string

func TestKernelLeaksFromTheHeap(t *testing.T) {
	ctx := cudaglue.ForTest(t)
	module, err := ctx.LoadPTX(ptx)
	if err != nil {
		t.Fatal(err)
	}
	kernel, err := module.Kernel("forget")
	if err != nil {
		t.Fatal(err)
	}

	// Measure returns the failure with which Run would fail this test.
	r, err := gpumemtest.Measure(func() {
		if err := kernel.Launch(ctx, cudaglue.Grid{Blocks: 1, Threads: 32}); err != nil {
			t.Fatal(err)
		}
	}, gpumemtest.DeviceHeap())
	if r.Simulated && errors.Is(err, gpumemtest.ErrUnavailable) {
		t.Skip(err)
	}
	if err != nil || r.Err() == nil {
		t.Fatal("want a leak; the error is ", err)
	}
	t.Log(r.Err())
}
