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
	device    int // of an allocation; -1 for the stream's
	id        uintptr
	bytes     int64 // for a launch, its dynamic shared memory
	kernel    *ledger.Kernel
	why       *doubt.Doubt // for stepOpaque
	site      *stack.Site  // in a graph: the line that put it there
}

type operation uint8

const (
	stepNothing operation = iota
	stepAlloc
	stepFree
	stepCopy
	stepLaunch
	stepOpaque // something that may copy
)

// submit counts a step, unless its stream is being captured.
func (t *Tracer) submit(c *call, s *step) {
	if t.captures.Load() == 0 || !t.capture(c, s) {
		t.count(&c.Call, s, false)
	}
}

func (t *Tracer) count(c *ledger.Call, s *step, inGraph bool) {
	switch s.op {
	case stepAlloc:
		kind := s.kind
		if inGraph && kind.OnDevice() {
			kind = ledger.Graphed
		}
		if s.device >= 0 {
			c.Device, c.Placed = s.device, true
		}
		t.ledger.Alloc(c, kind, s.id, s.bytes)
	case stepFree:
		t.noteFree(t.ledger.Free(ledger.Plain, s.id, c.Tick, c.Root), true)
	case stepCopy:
		t.ledger.Copy(c, s.direction, s.bytes)
	case stepLaunch:
		t.ledger.Launch(c, s.kernel, s.bytes)
		t.logLaunch(c, s.kernel, inGraph)
	case stepOpaque:
		t.ledger.Doubt(c, true, s.why)
	case stepNothing:
	}
}

// unheeded reports whether a copy or a launch can be ignored.
func (t *Tracer) unheeded() bool {
	return t.ledger.Idle() && t.captures.Load() == 0 && t.delegated.Load() == 0
}
