package trace

import (
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/stack"
)

// step is work on a stream. It counts at once, or at each launch of the graph that holds it.
type step struct {
	op        operation
	kind      ledger.Kind
	direction ledger.Direction
	device    int // of an allocation, or streamsDevice
	id        uintptr
	bytes     int64 // for a launch, its dynamic shared memory
	kernel    *ledger.Kernel
	why       *doubt.Doubt    // for stepOpaque
	scratch   *[]ledger.Share // for stepScratch; a pointer, so that steps can be compared
	site      *stack.Site     // in a graph: the line that put it there
}

// streamsDevice stands for the device of the stream that a step runs on.
const streamsDevice = -1

type operation uint8

const (
	stepNothing operation = iota
	stepAlloc
	stepFree
	stepCopy
	stepLaunch
	stepScratch // see scratch.go
	stepOpaque  // something that may copy
)

// submit counts a step, unless its stream is being captured.
func (t *Tracer) submit(c *call, s *step) {
	captured := t.capturing() && t.addToCapture(c, s)
	if !captured {
		t.apply(c, s, false)
	}
}

// apply tells the ledger of a step that runs.
func (t *Tracer) apply(c *call, s *step, inGraph bool) {
	switch s.op {
	case stepAlloc:
		kind := s.kind
		if inGraph && kind.OnDevice() {
			kind = ledger.Graphed
		}
		if s.device >= 0 {
			c.Device = s.device
			c.Placed = true
		}
		t.ledger.Alloc(&c.Call, kind, s.id, s.bytes)
	case stepFree:
		t.freeNamed(c, ledger.Plain, s.id, true)
	case stepCopy:
		t.ledger.Copy(&c.Call, s.direction, s.bytes)
	case stepLaunch:
		t.ledger.Launch(&c.Call, s.kernel, s.bytes)
		t.logLaunch(&c.Call, s.kernel, inGraph)
	case stepScratch:
		t.ledger.UseScratch(&c.Call, *s.scratch)
	case stepOpaque:
		t.ledger.Doubt(&c.Call, true, s.why)
	case stepNothing:
	}
}

// ignoresDetails reports whether a copy or a launch would count for nothing.
func (t *Tracer) ignoresDetails() bool {
	return t.ledger.Idle() && !t.capturing() && t.delegations.isEmpty()
}
