// Package temporaries shows a loop that leaves its temporaries to finalizers. That is no leak,
// but the collector sees only the small Go objects, and lets the device fill up.
package temporaries

import (
	"runtime"
	"testing"

	"github.com/gpumem/gpumem/cudaglue"
	"github.com/gpumem/gpumem/gpumemtest"
)

const size = 5_000_000

// tensor stands for a library's array type. Its operations only copy.
type tensor struct {
	t    *testing.T
	ctx  *cudaglue.Context
	data cudaglue.Ptr
}

func newTensor(t *testing.T, ctx *cudaglue.Context) *tensor {
	data, err := ctx.Alloc(size)
	if err != nil {
		t.Fatal(err)
	}
	x := &tensor{t, ctx, data}
	runtime.SetFinalizer(x, func(x *tensor) { _ = x.ctx.Free(x.data) })
	return x
}

func (x *tensor) apply() *tensor { return x.applyInto(newTensor(x.t, x.ctx)) }

func (x *tensor) applyInto(out *tensor) *tensor {
	if err := cudaglue.CopyOnDevice(x.ctx, out.data, x.data, size); err != nil {
		x.t.Fatal(err)
	}
	runtime.KeepAlive(x)
	return out
}

func TestTemporaries(t *testing.T) {
	x := newTensor(t, cudaglue.ForTest(t))
	turn := func() { x.apply().apply().apply() }

	if r := gpumemtest.Run(t, turn, gpumemtest.Runs(10)); r.Finalized != 10*3*size {
		t.Errorf("finalizers freed %v", r.Finalized)
	}
	// Measure returns the failure with which Run would fail this test.
	for _, strict := range []gpumemtest.Option{gpumemtest.ExplicitFree(), gpumemtest.MaxAllocs(0)} {
		r, err := gpumemtest.Measure(turn, gpumemtest.Runs(10), strict)
		if err != nil || r.Err() == nil {
			t.Fatal("want a broken limit; the error is ", err)
		}
		t.Log(r.Err())
	}
}

func TestInPlace(t *testing.T) {
	ctx := cudaglue.ForTest(t)
	x, y := newTensor(t, ctx), newTensor(t, ctx)
	turn := func() { x.applyInto(y).applyInto(x).applyInto(y) }

	gpumemtest.Run(t, turn, gpumemtest.Runs(10), gpumemtest.ExplicitFree(), gpumemtest.MaxAllocs(0))
}
