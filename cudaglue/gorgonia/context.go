//go:build cuda

package gorgonia

import (
	"sync"
	"unsafe"

	"gorgonia.org/cu"

	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/outcome"
)

// StreamHandle returns the driver's handle of a stream, as gpumemtest.OnlyStream takes it.
func StreamHandle(s cu.Stream) uintptr { return *cuda.At[uintptr](new(s.C())) }

// Wrap returns a context whose allocations, frees, plain copies and launches count as the
// calling goroutine's, with its stack, and so does whatever is passed to Do. It takes a
// cu.Ctx or a cu.BatchedContext. Goroutines that share a context must all use a wrapper.
func Wrap(ctx cu.Context) cu.Context {
	d, err := check.OpenDevice()
	if _, wrapped := ctx.(*context); wrapped || ctx == nil || err != nil {
		return ctx // a check will say why there is no device
	}
	delegator, can := d.Source.(outcome.Delegator)
	if !can {
		return ctx // counters have no stacks
	}
	handle := *cuda.At[uintptr](new(ctx.CUDAContext()))
	turn, _ := turns.LoadOrStore(handle, new(sync.Mutex))
	_, batched := ctx.(*cu.BatchedContext)
	return &context{ctx, delegator, outcome.Workers{Context: handle, Functions: workers}, batched, turn.(*sync.Mutex)}
}

// turns holds a mutex for each context, since its worker can stand for only one caller at a time.
var turns sync.Map

var workers = []string{
	"gorgonia.org/cu.(*Ctx).Run",
	"gorgonia.org/cu.(*BatchedContext).Run",
	"gorgonia.org/cu.(*BatchedContext).DoWork",
}

type context struct {
	cu.Context
	source  outcome.Delegator
	workers outcome.Workers
	batched bool
	turn    *sync.Mutex
}

func (c *context) delegate() (end func()) {
	c.turn.Lock()
	done := c.source.Delegate(c.workers)
	return func() {
		done()
		c.turn.Unlock()
	}
}

// queue is delegate for a call that a BatchedContext only queues. That takes no turn, so Do's function may make it.
func (c *context) queue(api string, bytes int64) (end func()) {
	if !c.batched {
		return c.delegate()
	}
	if api != "" {
		c.source.Expect(c.workers, outcome.Queued{API: api, Bytes: bytes})
	}
	return func() {}
}

func (c *context) Do(f func() error) error {
	defer c.delegate()()
	return c.Context.Do(f)
}

func (c *context) MemAlloc(bytes int64) (cu.DevicePtr, error) {
	defer c.delegate()()
	return c.Context.MemAlloc(bytes)
}

func (c *context) MemAllocManaged(bytes int64, flags cu.MemAttachFlags) (cu.DevicePtr, error) {
	defer c.delegate()()
	return c.Context.MemAllocManaged(bytes, flags)
}

func (c *context) MemAllocPitch(width, height int64, element uint) (cu.DevicePtr, int64, error) {
	defer c.delegate()()
	return c.Context.MemAllocPitch(width, height, element)
}

func (c *context) MemFree(p cu.DevicePtr) {
	defer c.queue("", 0)()
	c.Context.MemFree(p)
}

func (c *context) MemFreeHost(p unsafe.Pointer) {
	defer c.queue("", 0)()
	c.Context.MemFreeHost(p)
}

func (c *context) MakeStream(flags cu.StreamFlags) (cu.Stream, error) {
	defer c.delegate()()
	return c.Context.MakeStream(flags)
}

func (c *context) MakeStreamWithPriority(priority int, flags cu.StreamFlags) (cu.Stream, error) {
	defer c.delegate()()
	return c.Context.MakeStreamWithPriority(priority, flags)
}

func (c *context) MakeEvent(flags cu.EventFlags) (cu.Event, error) {
	defer c.delegate()()
	return c.Context.MakeEvent(flags)
}

func (c *context) Load(path string) (cu.Module, error) {
	defer c.delegate()()
	return c.Context.Load(path)
}

func (c *context) Memcpy(dst, src cu.DevicePtr, bytes int64) {
	defer c.queue("cuMemcpy", bytes)()
	c.Context.Memcpy(dst, src, bytes)
}

func (c *context) MemcpyHtoD(dst cu.DevicePtr, src unsafe.Pointer, bytes int64) {
	defer c.queue("cuMemcpyHtoD", bytes)()
	c.Context.MemcpyHtoD(dst, src, bytes)
}

func (c *context) MemcpyDtoH(dst unsafe.Pointer, src cu.DevicePtr, bytes int64) {
	defer c.queue("cuMemcpyDtoH", bytes)()
	c.Context.MemcpyDtoH(dst, src, bytes)
}

func (c *context) MemcpyHtoDAsync(dst cu.DevicePtr, src unsafe.Pointer, bytes int64, s cu.Stream) {
	defer c.delegate()()
	c.Context.MemcpyHtoDAsync(dst, src, bytes, s)
}

func (c *context) MemcpyDtoHAsync(dst unsafe.Pointer, src cu.DevicePtr, bytes int64, s cu.Stream) {
	defer c.delegate()()
	c.Context.MemcpyDtoHAsync(dst, src, bytes, s)
}

func (c *context) LaunchKernel(
	f cu.Function, gridX, gridY, gridZ, blockX, blockY, blockZ, shared int, s cu.Stream, args []unsafe.Pointer,
) {
	defer c.queue("cuLaunchKernel", 0)()
	c.Context.LaunchKernel(f, gridX, gridY, gridZ, blockX, blockY, blockZ, shared, s, args)
}
