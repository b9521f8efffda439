package planner

import (
	"testing"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// device stands for your own CUDA binding.
type device struct{ *cudatest.GPU }

func openDevice(t *testing.T) Device { return device{cudatest.Open(t)} }

func (d device) Available() (int64, error) {
	free, err := d.Try("cuMemGetInfo_v2", cuda.Out, cuda.Out)
	return int64(free), err
}

func (d device) Alloc(bytes int64) (free func() error, err error) {
	address, err := d.Try("cuMemAlloc_v2", cuda.Out, uintptr(bytes))
	return func() error { return d.Driver.Call(d.Context, "cuMemFree_v2", address) }, err
}
