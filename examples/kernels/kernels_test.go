// Package kernels shows what a vector addition allocates, copies, launches and reads.
package kernels

import (
	_ "embed"
	"errors"
	"testing"

	"github.com/gpumem/gpumem/cudaglue"
	"github.com/gpumem/gpumem/gpumemtest"
)

//go:embed accumulate.ptx
var ptx string

// addition returns a block that adds two vectors of 1,000 floats on the device.
func addition(t *testing.T) func() {
	check := func(errs ...error) {
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	ctx := cudaglue.ForTest(t)
	module, err := ctx.LoadPTX(ptx)
	check(err)
	t.Cleanup(func() { check(module.Close()) })
	kernel, err := module.Kernel("_Z10accumulatePfPKf")
	check(err)

	left, right := make([]float32, 1000), make([]float32, 1000)
	return func() {
		sum, err := ctx.Alloc(8000)
		check(err)
		other := sum + 4000
		check(
			cudaglue.CopyToDevice(ctx, sum, left),
			cudaglue.CopyToDevice(ctx, other, right),
			kernel.Launch(ctx, cudaglue.Grid{Blocks: 1, Threads: 1000}, sum, other),
			cudaglue.CopyToHost(ctx, left, sum),
			ctx.Free(sum),
		)
	}
}

func TestCopiesAndKernels(t *testing.T) {
	r := gpumemtest.Run(t, addition(t), gpumemtest.MaxCopied(12000))

	if in, out := r.Copies.HostToDevice.Bytes, r.Copies.DeviceToHost.Bytes; in != 8000 || out != 4000 {
		t.Errorf("copied %v in and %v out", in, out)
	}
	if len(r.Kernels) != 1 || r.Kernels[0].Name != "accumulate(float*, float const*)" {
		t.Errorf("the kernels are %+v", r.Kernels)
	}
}

// TestTraffic skips on the simulator. Vectors this small stay in the cache, so expect little.
func TestTraffic(t *testing.T) {
	r := gpumemtest.Run(t, addition(t), gpumemtest.Traffic())

	if moved := r.Kernels[0].Traffic; moved.Read > gpumemtest.MiB {
		t.Errorf("the kernel read %v", moved.Read)
	}
}
