package trace

import (
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/ledger"
)

// kernels is the Tracer's state for this file.
type kernels struct {
	functionOf map[uintptr]*function
	recent     [61]atomic.Pointer[function]     // spares most launches the lock
	distinct   map[ledger.Kernel]*ledger.Kernel // so that a kernel which is loaded again is the same one
	usesHeap   map[string]bool                  // by a kernel's name
}

func newKernels() kernels {
	return kernels{
		functionOf: map[uintptr]*function{},
		distinct:   map[ledger.Kernel]*ledger.Kernel{},
		usesHeap:   map[string]bool{},
	}
}

// function is a handle by which a kernel is launched.
type function struct {
	handle uintptr
	kernel *ledger.Kernel
}

// forgetFunctions needs t.mu. It is for whenever code is unloaded, since handles are reused.
func (k *kernels) forgetFunctions() {
	clear(k.functionOf)
	for i := range k.recent {
		k.recent[i].Store(nil)
	}
}

func (t *Tracer) launch(c *call) {
	if t.ignoresDetails() {
		return
	}
	t.identifyCaller(c)
	submit := func(function uintptr, shared uint32) {
		t.submit(c, &step{op: stepLaunch, kernel: t.kernel(c, function), bytes: int64(shared)})
	}
	switch c.row.action {
	case launchConfigured:
		config := cuda.Foreign[cuda.LaunchConfig](c.arg(desc))
		c.setStream(config.Stream)
		submit(c.arg(handle), config.Shared)
		t.recordAtLaunch(c, config)
	case launchOnDevices:
		for _, l := range cuda.ForeignSlice[cuda.DeviceLaunch](c.arg(desc), int(c.arg(value32))) {
			c.setStream(l.Stream)
			submit(l.Function, l.Shared)
		}
	default:
		submit(c.arg(handle), uint32(c.arg(value32)))
	}
}

// kernel returns the kernel that a handle launches.
func (t *Tracer) kernel(c *call, handle uintptr) *ledger.Kernel {
	slot := &t.recent[handle%uintptr(len(t.recent))]
	f := slot.Load()
	if f == nil || f.handle != handle {
		t.mu.Lock()
		f = t.functionOf[handle]
		slot.Store(f)
		t.mu.Unlock()
	}
	if f == nil {
		return t.learnKernel(c, handle)
	}
	return f.kernel
}

// learnKernel describes a function at its first launch: by the end of the block it may be unloaded.
func (t *Tracer) learnKernel(c *call, handle uintptr) *ledger.Kernel {
	k := ledger.Kernel{
		Name:   t.kernelName(c, handle),
		Local:  t.attribute(c, handle, cuda.KernelLocal),
		Shared: t.attribute(c, handle, cuda.KernelShared),
	}
	state := t.contextOf(c)

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.usesHeap[k.Name] {
		k.Heap = ledger.UsesHeap
	} else if state == nil || !state.announced { // its module may be older than the trace
		k.Heap = ledger.UnknownHeap
	}
	if t.distinct[k] == nil {
		t.distinct[k] = new(k)
	}
	t.functionOf[handle] = &function{handle, t.distinct[k]}
	return t.distinct[k]
}

// A launch names either a function of one context or, from the CUDA runtime, a kernel of a library.

func (t *Tracer) kernelName(c *call, function uintptr) string {
	if c.symbol != 0 {
		return cuda.GoString(c.symbol)
	}
	for _, name := range []string{"cuFuncGetName", "cuKernelGetName"} {
		reply, code := t.query(c, name, cuda.Out, function)
		if code == 0 {
			return cuda.GoString(reply[0])
		}
	}
	return "(unnamed kernel)"
}

// attribute returns -1 if the driver does not tell.
func (t *Tracer) attribute(c *call, function, which uintptr) int64 {
	reply, code := t.query(c, "cuFuncGetAttribute", cuda.Out, which, function)
	if code != 0 {
		reply, code = t.query(c, "cuKernelGetAttribute", cuda.Out, which, function, uintptr(c.Device))
	}
	if code != 0 {
		return -1
	}
	return int64(reply[0])
}
