package cudaglue

import (
	"fmt"

	"github.com/gpumem/gpumem/internal/cuda"
)

// Ptr is an address in device memory. Add to it to address the inside of an allocation.
type Ptr uintptr

func checkSize(n int64) error {
	if n <= 0 {
		return fmt.Errorf("cudaglue: the size is %d; pass 1 or more", n)
	}
	return nil
}

// Alloc allocates n bytes of device memory.
func (c *Context) Alloc(n int64) (Ptr, error) {
	if err := checkSize(n); err != nil {
		return 0, err
	}
	p, err := c.call("cuMemAlloc_v2", cuda.Out, uintptr(n))
	return Ptr(p), err
}

// Free frees device memory. Freeing 0 does nothing.
func (c *Context) Free(p Ptr) error {
	_, err := c.call("cuMemFree_v2", uintptr(p))
	return err
}

// AllocPinned allocates n bytes of page-locked host memory, which the garbage collector does not manage.
func (c *Context) AllocPinned(n int64) ([]byte, error) {
	if err := checkSize(n); err != nil {
		return nil, err
	}
	p, err := c.call("cuMemHostAlloc", cuda.Out, uintptr(n), 0)
	return cuda.ForeignSlice[byte](p, int(n)), err
}

// FreePinned frees what AllocPinned returned. The slice must not be used again.
func (c *Context) FreePinned(memory []byte) error {
	var pins cuda.Pins
	defer pins.Release()
	_, err := c.call("cuMemFreeHost", cuda.PinSlice(&pins, memory[:cap(memory)]))
	return err
}
