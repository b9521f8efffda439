// Quickstart measures a block that leaks and its fixed twin, on the GPU if there is one.
package main

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/gpumem/gpumem/cudaglue"
	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/check"
)

//go:embed twice.ptx
var ptx string

func main() {
	if err := run(os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(w io.Writer) error {
	// Your own code would leave this out, and set GPUMEM_DEVICE=sim to get the simulator.
	if err := check.PreferGPU(); err != nil {
		return err
	}
	ctx, err := cudaglue.Open(0)
	if err != nil {
		return err
	}
	module, err := ctx.LoadPTX(ptx)
	if err != nil {
		return err
	}
	kernel, err := module.Kernel("twice")
	if err != nil {
		return err
	}

	var result []float32
	var leakyErr, fixedErr error
	input := slices.Repeat([]float32{1, 2, 3, 4}, 1<<18) // 4 MiB, which shows even without CUPTI
	leaky, err := gpumemtest.Measure(func() { _, leakyErr = twice(ctx, kernel, input, false) })
	err = errors.Join(err, leakyErr)
	if err != nil {
		return err
	}
	fixed, err := gpumemtest.Measure(func() { result, fixedErr = twice(ctx, kernel, input, true) })
	err = errors.Join(err, fixedErr, fixed.Err())
	if err != nil {
		return err
	}

	where := fmt.Sprintf("Using the GPU (%s). Its kernel doubled %d floats correctly.", ctx.Name(), len(input))
	switch {
	case fixed.Simulated:
		where = "Using the simulated device, which runs no kernel."
	case !slices.EqualFunc(input, result, func(in, out float32) bool { return out == 2*in }):
		return errors.New("the kernel's result is wrong")
	}
	if leaky.Err() == nil {
		return errors.New("the leak was not caught")
	}
	totals := ""
	if fixed.Method == gpumemtest.Ledger {
		totals = fmt.Sprintf("; allocated %v in %d allocations, peak %v", fixed.Allocated, fixed.Allocs, fixed.Peak)
	}
	_, err = fmt.Fprintf(w, "%s\n\nThe block that forgets a buffer:\n%v\n\nIts fixed twin:\nno leak%s\n",
		where, leaky.Err(), totals)
	return errors.Join(err, module.Close(), ctx.Close())
}

// twice doubles values on the device. Unless tidy is set, it forgets to free its output buffer.
func twice(ctx *cudaglue.Context, kernel *cudaglue.Kernel, values []float32, tidy bool) (result []float32, err error) {
	in, err := ctx.Alloc(int64(4 * len(values)))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, ctx.Free(in)) }()
	out, err := ctx.Alloc(int64(4 * len(values)))
	if err != nil {
		return nil, err
	}
	if tidy {
		defer func() { err = errors.Join(err, ctx.Free(out)) }()
	}
	result = make([]float32, len(values))
	return result, errors.Join(
		cudaglue.CopyToDevice(ctx, in, values),
		kernel.Launch(ctx, cudaglue.Grid{Blocks: len(values) / 256, Threads: 256}, out, in),
		cudaglue.CopyToHost(ctx, result, out),
	)
}
