package trace

import (
	"fmt"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// Handle implements hook.Handler.
func (t *Tracer) Handle(e *hook.Event) (fail bool) {
	defer t.survive()
	var c call // filled in place, since a literal would be built elsewhere and then copied
	c.result, c.injected, c.inPoolCall = int(e.Result), e.Injected, e.InPoolCall
	c.params, c.symbol, c.nativeStack = e.Params, e.Symbol, e.Stack
	c.Context, c.Tick, c.Thread = e.Context, e.Tick, e.Thread
	if q := e.Queued(); q != nil {
		c.queued, c.endings, c.nativeThread = true, q.Endings, q.NativeThread
		c.Goroutine, c.NotCurrent = q.Goroutine, true
		c.Device, c.Time = int(q.Device), q.Time
	}
	if e.Domain == hook.PoolDomain {
		t.poolEvent(&c, e.ID)
		return false
	}
	if e.Domain != cuda.DomainDriver {
		t.notified(&c, e)
		return false
	}
	c.row = t.rows[e.ID]
	if e.ID == hook.PropertiesID {
		c.row = &properties
	}
	if e.IsQuestion() {
		return t.answer(&c)
	}
	if c.row.action == beginCapture {
		defer hook.Captures.Lower() // the callback raised it, so that no event is dropped before we know of the capture
	}
	if c.row.needsSite {
		c.findOwnSite() // this early, there are the fewest frames of ours to walk past
	}
	t.returned(&c)
	if !t.rooms.isEmpty() && c.row.flags()&hook.Fallible != 0 {
		t.ledger.Unclaim(c.Thread)
	}
	t.sampleFootprints(&c)
	return false
}

// answer handles a question about a driver call.
func (t *Tracer) answer(c *call) (fail bool) {
	c.setStream(c.arg(stream))
	switch {
	case c.row.flags()&hook.TellsMemory != 0:
		t.tellOfRoom(c)
	case c.row.releases:
		t.beforeFree(c)
	case t.wouldAllocate(c):
		t.identify(c)
		return t.isInjected(c) || !t.fits(c)
	}
	return false
}

// survive keeps a panic from unwinding through the driver's frames.
func (t *Tracer) survive() {
	panicked := recover()
	if panicked != nil {
		t.fail(fmt.Errorf("the tracer panicked, which is a bug in gpumem: %v", panicked))
	}
}

// notified handles a notice.
func (t *Tracer) notified(c *call, e *hook.Event) {
	switch {
	case e.Domain == cuda.DomainState:
		t.fail(fmt.Errorf("CUPTI gave up: %s (error %d)", cuda.GoString(e.Symbol), e.Result))
	case e.ID == cuda.ContextCreated:
		t.contextCreated(c, e.Untraced)
	case e.ID == cuda.ContextEnding:
		t.contextEnding(c)
	case e.ID == cuda.ModuleLoaded:
		t.moduleLoaded(c, uintptr(e.Module), int(e.CodeBytes), e.Loading)
	case e.ID == cuda.ModuleUnloading:
		t.moduleUnloading(c, uintptr(e.Module))
	}
}

// returned takes a call to its action. It is a switch, not a table of functions, so that c stays off the heap.
func (t *Tracer) returned(c *call) {
	c.setStream(c.arg(stream))
	if c.injected {
		t.injectedInto(c)
	}
	if c.result != 0 {
		t.failed(c)
		return
	}
	if c.row.releases && !t.delegations.isEmpty() { // or else its site is all that it needs
		t.identify(c)
	}
	switch c.row.action {
	case allocate:
		t.record(c, c.row.kind, c.made(), int64(c.arg(size)))
		t.noteSlab(c, c.row.kind)
	case allocatePitched:
		pitch := *cuda.Foreign[int64](c.arg(desc))
		t.record(c, c.row.kind, c.made(), pitch*int64(c.arg(size)))
	case allocateArray2D, allocateArray3D:
		t.record(c, c.row.kind, c.made(), arrayBytes(c))
	case register:
		t.record(c, c.row.kind, c.arg(handle), int64(c.arg(size)))
	case allocateAsync:
		t.allocateAsync(c)
	case release:
		t.release(c)
	case releaseAsync:
		if t.capturing() {
			t.submit(c, &step{op: stepFree, id: c.arg(handle)})
		} else {
			t.freeNamed(c, ledger.Plain, c.arg(handle), true)
		}
	case create:
		t.create(c)
	case createPool:
		t.createPool(c)
	case findPool:
		at := cuda.Foreign[cuda.Location](c.arg(desc))
		t.learnPool(c.made(), deviceOf(&cuda.Placement{Location: at.Type, Device: at.Device}))
	case createGreenContext, createGreenStream:
		t.createGreen(c)
	case findGreenContext:
		t.findGreenContext(c)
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
	case createBlock, importBlock:
		t.createBlock(c)
	case mapBlock, unmapBlocks, retainBlock, releaseBlock:
		t.changeBlocks(c)
	case copyFixed, copyInferred, copy2D, copy3D, copyBatch, copy3DBatch:
		t.copy(c)
	case launch, launchConfigured, launchOnDevices:
		t.launch(c)
	case launchGraph:
		t.launchGraph(c)
	case beginCapture:
		t.beginCapture(c)
	case endCapture:
		t.endCapture(c)
	case recordEvent:
		t.recordEvent(c)
	case waitEvent:
		t.waitEvent(c)
	case addAllocNode, addFreeNode, addCopyNode, addKernelNode, addChildNode, addNode:
		t.addNode(c)
	case createGraph, instantiate:
		t.createGraph(c)
	case editNode, updateExec, editExec:
		t.editGraph(c)
	case unknown:
		t.identify(c)
		t.noteMiss(&c.Call, &doubt.Doubt{Cause: doubt.UnknownFunction, Names: []string{c.row.name}})
	case endContext:
		t.noteRelease(c) // its notice has done the rest
	case heartbeat, tellMemory, tellTotal, tellProperties: // they never come this far
	}
}

// failed handles a call that returned an error.
func (t *Tracer) failed(c *call) {
	endsCaptureAnyway := c.result == cuda.CaptureInvalid || c.result == cuda.CaptureUnjoined ||
		c.result == cuda.CaptureThread
	switch {
	case c.row.releases:
		t.identify(c)
		t.refused(c)
	case c.row.action == endCapture && endsCaptureAnyway:
		t.endCapture(c)
	}
}
