package trace

import (
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
)

type kernels struct {
	byFunction map[uintptr]*function
	recent     [61]atomic.Pointer[function] // spares most launches the lock
	distinct   map[ledger.Kernel]*ledger.Kernel
	heapUsers  map[string]bool
}

type function struct {
	handle uintptr
	kernel *ledger.Kernel
}

// forgetFunctions is for whenever code is unloaded, since handles are reused.
func (k *kernels) forgetFunctions() {
	clear(k.byFunction)
	for i := range k.recent {
		k.recent[i].Store(nil)
	}
}

func (t *Tracer) launch(c *call) {
	if t.unheeded() {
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
		for _, l := range cuda.ForeignSlice[cuda.DeviceLaunch](c.arg(desc), int(c.arg(narrow))) {
			c.setStream(l.Stream)
			submit(l.Function, l.Shared)
		}
	default:
		submit(c.arg(handle), uint32(c.arg(narrow)))
	}
}

// kernel describes a function at its first launch: by the end of the block it may be unloaded.
func (t *Tracer) kernel(c *call, handle uintptr) *ledger.Kernel {
	slot := &t.recent[handle%uintptr(len(t.recent))]
	known := slot.Load()
	if known == nil || known.handle != handle {
		t.mu.Lock()
		known = t.byFunction[handle]
		slot.Store(known)
		t.mu.Unlock()
	}
	if known != nil {
		return known.kernel
	}
	k := ledger.Kernel{
		Name:   t.kernelName(c, handle),
		Local:  t.attribute(c, handle, cuda.KernelLocal),
		Shared: t.attribute(c, handle, cuda.KernelShared),
	}
	state := t.contextOf(c)

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.heapUsers[k.Name] {
		k.Heap = ledger.UsesHeap
	} else if state == nil || !state.announced {
		k.Heap = ledger.UnknownHeap
	}
	if t.distinct == nil {
		t.distinct, t.byFunction = map[ledger.Kernel]*ledger.Kernel{}, map[uintptr]*function{}
	}
	if t.distinct[k] == nil {
		t.distinct[k] = new(k)
	}
	t.byFunction[handle] = &function{handle, t.distinct[k]}
	return t.distinct[k]
}

// A launch names either a function of one context or, from the CUDA runtime, a kernel of a library.

func (t *Tracer) kernelName(c *call, function uintptr) string {
	if c.symbol != 0 {
		return cuda.GoString(c.symbol)
	}
	for _, ask := range []string{"cuFuncGetName", "cuKernelGetName"} {
		if reply, code := t.ask(c, ask, cuda.Out, function); code == 0 {
			return cuda.GoString(reply[0])
		}
	}
	return "(unnamed kernel)"
}

func (t *Tracer) attribute(c *call, function, which uintptr) int64 {
	reply, code := t.ask(c, "cuFuncGetAttribute", cuda.Out, which, function)
	if code != 0 {
		reply, code = t.ask(c, "cuKernelGetAttribute", cuda.Out, which, function, uintptr(c.Device))
	}
	if code != 0 {
		return -1
	}
	return int64(reply[0])
}

// load records a module, unless it is code that CUDA loads lazily and nobody can unload.
func (t *Tracer) load(c *call) {
	t.identify(c)
	embedded := c.has(desc) && *cuda.Foreign[uint32](c.arg(desc)) == cuda.EmbeddedCodeMagic
	if !embedded && !known.IsNVIDIA(c.Site.Caller()) { // whose libraries keep their kernels for the life of the process
		t.ledger.Alloc(&c.Call, c.row.kind, c.made(), 0)
	}
}

func (t *Tracer) moduleLoaded(c *call, codeBytes int, asked bool) {
	if users := heapUsers(cuda.ForeignSlice[byte](c.params, codeBytes)); len(users) > 0 {
		t.mu.Lock()
		if t.heapUsers == nil {
			t.heapUsers = map[string]bool{}
		}
		for _, name := range users {
			t.heapUsers[name] = true
		}
		t.mu.Unlock()
	}
	if !asked {
		c.findCaller()
		t.ledger.LoadedCode(&c.Call, int64(codeBytes))
	}
}
