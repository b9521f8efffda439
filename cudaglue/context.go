// Package cudaglue gives a test a CUDA context, with memory, copies, streams and PTX
// kernels. It needs the driver at run time, and no toolkit at any time.
//
// Every method is safe from any goroutine and calls the driver on the caller's,
// so a leak names the caller's line. GPUMEM_DEVICE chooses the device, as for gpumemtest.
package cudaglue

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/render"
)

// Errors to test for with errors.Is.
var (
	ErrClosed      = errors.New("used after Close")
	ErrOutOfMemory = errors.New("out of memory")
)

// Context is a reference to a device's primary context, the one that the CUDA runtime uses too.
type Context struct {
	life    lifetime
	driver  *cuda.Driver
	handle  cuda.Context
	ordinal int
}

// Open retains the primary context of a device. Ordinals start at 0.
func Open(ordinal int) (*Context, error) {
	d, err := check.OpenDevice()
	if err != nil {
		return nil, describe(err)
	}
	if ordinal < 0 || ordinal >= d.Driver.Devices {
		last := d.Driver.Devices - 1
		return nil, fmt.Errorf("cudaglue: there is no device %d; pass an ordinal from 0 to %d", ordinal, last)
	}
	handle, err := d.Driver.Get(0, "cuDevicePrimaryCtxRetain", cuda.Out, uintptr(ordinal))
	if err != nil {
		return nil, describe(err)
	}
	return newContext(d.Driver, ordinal, handle, func() error {
		return d.Driver.Call(0, "cuDevicePrimaryCtxRelease_v2", uintptr(ordinal))
	}), nil
}

var forTests struct {
	sync.Mutex
	handle cuda.Context
}

// ForTest returns device 0's primary context, or skips or fails the test as gpumemtest.Check
// would. The context lasts as long as the process and counts for no check. It needs no Close.
func ForTest(t testing.TB) *Context {
	t.Helper()
	runtime.LockOSThread() // so as to return on the same thread
	defer runtime.UnlockOSThread()
	d, err := check.OpenDevice()
	forTests.Lock()
	defer forTests.Unlock()
	if err == nil && forTests.handle == 0 {
		d.Source.Untraced(func() { forTests.handle, err = d.Driver.Get(0, "cuDevicePrimaryCtxRetain", cuda.Out, 0) })
		if err != nil {
			forTests.handle, err = 0, render.Unavailable(doubt.If(doubt.NoPrimaryContext, err))
		}
	}
	if err != nil {
		check.Stop(t, err)
		return nil
	}
	return newContext(d.Driver, 0, forTests.handle, func() error { return nil })
}

func newContext(driver *cuda.Driver, ordinal int, handle cuda.Context, release func() error) *Context {
	return &Context{life: lifetime{what: "context", release: release}, driver: driver, handle: handle, ordinal: ordinal}
}

// Name returns the device's name.
func (c *Context) Name() string {
	if c == nil || c.driver == nil {
		return ""
	}
	return c.driver.Name(c.ordinal)
}

// Close gives up this reference. With the last one, the driver ends the context.
func (c *Context) Close() error { return describe(c.lifetime().close()) }

// Do calls f with the goroutine locked to its thread and the context current there, for code
// that calls CUDA itself. It then restores the thread's context, even if f panics.
func (c *Context) Do(f func() error) error {
	if f == nil {
		return errors.New("cudaglue: Do's function is nil; pass the work to do")
	}
	if err := c.lifetime().enter(); err != nil {
		return describe(err)
	}
	defer c.life.leave()
	return c.driver.Do(c.handle, f)
}

// Wait waits for all of the context's work, and returns the error of a kernel that failed.
func (c *Context) Wait() error {
	_, err := c.call("cuCtxSynchronize")
	return err
}

func (c *Context) lifetime() *lifetime {
	if c == nil {
		return nil
	}
	return &c.life
}

func (c *Context) call(name string, args ...uintptr) (uintptr, error) {
	if err := c.lifetime().enter(); err != nil {
		return 0, describe(err)
	}
	defer c.life.leave()
	out, err := c.driver.Get(c.handle, name, args...)
	if err != nil {
		return 0, describe(err)
	}
	return out, nil
}

func describe(err error) error {
	switch {
	case err == nil:
		return nil
	case cuda.Code(err) == cuda.OutOfMemory:
		return fmt.Errorf("cudaglue: %w: %w", ErrOutOfMemory, err)
	}
	return fmt.Errorf("cudaglue: %w", err)
}

// owned returns the lifetime of a handle that a driver function ends in this context.
func (c *Context) owned(what, end string, handle uintptr) lifetime {
	return lifetime{what: what, release: func() error {
		if err := c.life.enter(); err != nil {
			return err
		}
		defer c.life.leave()
		return c.driver.Call(c.handle, end, handle)
	}}
}
