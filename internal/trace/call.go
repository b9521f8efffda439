package trace

import (
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// call is one driver call, as seen from its callback.
type call struct {
	ledger.Call
	row      *row
	result   int
	injected bool
	queued   bool // it is being taken in later, perhaps on another goroutine
	endings  hook.Endings

	params, symbol, nativeStack, thread uintptr
}

func (c *call) has(r role) bool { return c.row.has(r) }

// arg returns a parameter, or 0 if the function has none in that role.
func (c *call) arg(r role) uintptr {
	at := c.params + c.row.params[r].offset
	switch {
	case !c.has(r):
		return 0
	case r == narrow:
		return uintptr(*cuda.Foreign[uint32](at))
	}
	return *cuda.Foreign[uintptr](at)
}

// made returns the handle that the call produced.
func (c *call) made() uintptr {
	if at := c.arg(out); at != 0 {
		return *cuda.Foreign[uintptr](at)
	}
	return 0
}

func (c *call) setStream(s uintptr) {
	switch {
	case s == 0 && c.row.perThread:
		c.Stream = cuda.PerThreadStream
	case s == cuda.LegacyStream:
		c.Stream = 0
	default:
		c.Stream = s
	}
}

func (c *call) site() *stack.Site {
	native := stack.Native{ID: c.nativeStack, Resolve: hook.Frames}
	if c.queued {
		return stack.OffGo(c.row.api, native)
	}
	return stack.Here(c.row.api, native)
}

func (c *call) findCaller() {
	if !c.queued {
		c.Who = stack.Me()
	}
}

// ask puts a question about a call's handles to the driver.
func (t *Tracer) ask(c *call, name string, args ...uintptr) (cuda.Reply, int) {
	if c.queued {
		defer hook.EndQuery()
		if !hook.BeginQuery(c.endings) {
			return cuda.Reply{}, cuda.NotSupported
		}
	}
	return t.driver.OnHelper(c.Context, name, args...)
}

// identify fills in who is calling, from where, and on which device.
func (t *Tracer) identify(c *call) {
	if c.Site = c.site(); !c.queued {
		c.Who = c.Site.Who()
	}
	if t.delegated.Load() > 0 {
		t.asDelegate(c)
	}
	t.locate(c)
}

// identifyCaller is identify for a call whose line no report shows.
func (t *Tracer) identifyCaller(c *call) {
	if t.delegated.Load() > 0 {
		t.identify(c)
		return
	}
	c.findCaller()
	t.locate(c)
}

func (t *Tracer) locate(c *call) {
	if state := t.contextOf(c); state != nil {
		c.Device = state.device
	} else {
		c.Context = 0
	}
}

// returned is a switch, not a table of functions, so that c stays off the heap.
func (t *Tracer) returned(c *call) {
	c.setStream(c.arg(stream))
	if c.row.action == beginCapture {
		defer hook.Captures.Lower()
	}
	if c.injected {
		t.injectedInto(c)
	}
	if c.result != 0 {
		t.failed(c)
		return
	}
	switch c.row.action {
	case allocate:
		t.record(c, c.row.kind, c.made(), int64(c.arg(size)))
	case allocatePitched:
		t.record(c, c.row.kind, c.made(), *cuda.Foreign[int64](c.arg(desc))*int64(c.arg(size)))
	case allocateArray2D, allocateArray3D:
		t.record(c, c.row.kind, c.made(), arrayBytes(c))
	case register:
		t.record(c, c.row.kind, c.arg(handle), int64(c.arg(size)))
	case allocateAsync:
		t.allocateAsync(c)
	case release:
		t.release(c)
	case releaseAsync:
		t.releaseAsync(c)
	case create:
		t.create(c)
	case createPool:
		t.createPool(c)
	case findPool:
		at := cuda.Foreign[cuda.Location](c.arg(desc))
		t.learnPool(c.made(), deviceOf(&cuda.Placement{Location: at.Type, Device: at.Device}))
	case createGreenContext, createGreenStream, findGreenContext:
		t.changeGreen(c)
	case importMemory:
		t.importMemory(c)
	case importArray:
		t.record(c, ledger.Array, c.made(), 1) // its memory is the exporter's, but a leak must have a size
	case export:
		t.export(c)
	case createContext:
		c.Context = c.made()
		t.record(c, c.row.kind, c.made(), 0)
	case endGreenContext:
		t.forgetUnannounced()
		t.release(c)
	case retainPrimary:
		t.retainPrimary(c)
	case setLimit:
		t.setLimit(c)
	case loadModule, loadLibrary:
		t.load(c)
	case createBlock, importBlock, mapBlock, unmapBlocks, retainBlock, releaseBlock:
		t.changeVirtual(c)
	case copyFixed, copyInferred, copy2D, copy3D, copyBatch, copy3DBatch:
		t.copy(c)
	case launch, launchConfigured, launchOnDevices:
		t.launch(c)
	case launchGraph:
		t.launchGraph(c)
	case beginCapture, endCapture, recordEvent, waitEvent:
		t.changeCapture(c)
	case addAllocNode, addFreeNode, addCopyNode, addKernelNode, addChildNode, addNode:
		t.addNode(c)
	case createGraph, editNode, instantiate, updateExec, editExec:
		t.changeGraph(c)
	case unknown:
		t.identify(c)
		t.noteMiss(&c.Call, &doubt.Doubt{Cause: doubt.UnknownFunction, Names: []string{c.row.name}})
	case endContext, pulse:
	}
}

func (t *Tracer) failed(c *call) {
	kind := c.row.kind
	switch c.row.action {
	case endCapture:
		// These errors end the capture all the same.
		if c.result == cuda.CaptureInvalid || c.result == cuda.CaptureUnjoined || c.result == cuda.CaptureThread {
			t.changeCapture(c)
		}
		return
	case unmapBlocks, releaseBlock:
		t.changeVirtual(c)
		return
	case endContext:
		kind = ledger.Context
	case release, releaseAsync, endGreenContext:
	default:
		return
	}
	if id := c.idOf(c.arg(handle)); id != 0 {
		c.Site = c.site()
		t.ledger.FreeFailed(&c.Call, kind, id, c.result)
	}
}
