package trace

import (
	"slices"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
)

// graph is what a graph or its executable will do when launched.
type graph struct {
	steps   []step // never changed in place
	born    uint64
	partial bool      // we saw nodes added to it, but not its creation
	flags   uintptr   // of an executable
	made    []uintptr // what the last launch allocated, if the next frees it
}

// graphs is the Tracer's state for this file and capture.go.
type graphs struct {
	graphOf         map[uintptr]*graph // graphs and executables
	lastEdit        uint64             // the tick at which a node of some unknown graph was last changed
	captureOfStream map[streamKey]*capture
	captureOfEvent  map[uintptr]*capture
	openCaptures    atomic.Int32 // how many are open
}

func newGraphs() graphs {
	return graphs{
		graphOf:         map[uintptr]*graph{},
		captureOfStream: map[streamKey]*capture{},
		captureOfEvent:  map[uintptr]*capture{},
	}
}

// Memory nodes can be neither changed nor put in a conditional's body, so only copies are in doubt.
var (
	editedStep       = step{op: stepOpaque, why: doubt.Of(doubt.GraphEdited)}
	conditionalStep  = step{op: stepOpaque, why: doubt.Of(doubt.GraphConditional)}
	deviceLaunchStep = step{op: stepOpaque, why: doubt.Of(doubt.GraphDeviceLaunch)}
	unseenStep       = step{op: stepOpaque, why: doubt.Of(doubt.GraphUnseen)}
)

// forgetGraph needs t.mu.
func (t *Tracer) forgetGraph(id uintptr, tick uint64) {
	if g := t.graphOf[id]; g != nil && g.born <= tick {
		delete(t.graphOf, id)
	}
}

// stepsOf needs t.mu. It returns a graph's steps, and one that stands for what we may not know of it.
func (t *Tracer) stepsOf(id uintptr) []step {
	switch g := t.graphOf[id]; {
	case g == nil:
		return []step{unseenStep}
	case g.partial:
		return append(slices.Clip(g.steps), unseenStep)
	case g.born < t.lastEdit:
		return append(slices.Clip(g.steps), editedStep)
	default:
		return slices.Clip(g.steps)
	}
}

// extend needs t.mu.
func (t *Tracer) extend(id uintptr, tick uint64, steps ...step) {
	g := t.graphOf[id]
	if g == nil {
		g = &graph{born: tick, partial: true}
		t.graphOf[id] = g
	}
	if g.partial && !t.capturing() {
		t.lastEdit = tick // it may be the child of any graph
	}
	g.steps = append(g.steps, steps...)
}

// createGraph records a graph or an executable, which may start as a copy of a graph.
func (t *Tracer) createGraph(c *call) {
	g := &graph{born: c.Tick, flags: c.arg(size)}
	if c.has(desc) {
		g.flags = uintptr(cuda.Foreign[cuda.Instantiation](c.arg(desc)).Flags)
	}
	id := c.made()
	t.mu.Lock()
	if c.has(other) {
		g.steps = t.stepsOf(c.arg(other))
	}
	t.graphOf[id] = g
	t.mu.Unlock()
	t.record(c, c.row.kind, id, 0)
}

// editGraph follows a change to a node or an executable. We do not know which graph a node is in.
func (t *Tracer) editGraph(c *call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	exec := t.graphOf[c.arg(handle)]
	switch {
	case c.row.action == editNode:
		t.lastEdit = c.Tick
	case exec == nil:
	case c.row.action == updateExec:
		exec.steps = t.stepsOf(c.arg(other))
	case !slices.Contains(exec.steps, editedStep):
		exec.steps = append(slices.Clip(exec.steps), editedStep)
	}
}

// launchGraph takes the steps of an executable, each as if the line that put it in the graph had called.
func (t *Tracer) launchGraph(c *call) {
	t.identify(c)
	captured := t.isCaptured(c)
	steps, stale := t.beginLaunch(c.arg(handle), captured)
	for _, id := range stale {
		t.freeImplied(c, ledger.Graphed, id)
	}
	for _, s := range steps {
		if captured {
			t.addToCapture(c, &s)
			continue
		}
		at := *c
		if s.site != nil {
			at.Site = s.site
		}
		if s == unseenStep {
			t.noteMiss(&at.Call, s.why)
		}
		t.apply(&at, &s, true)
	}
}

// beginLaunch returns an executable's steps, and the memory that the driver frees before it takes them.
func (t *Tracer) beginLaunch(id uintptr, captured bool) (steps []step, stale []uintptr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	g := t.graphOf[id]
	if g == nil {
		return []step{unseenStep}, nil
	}
	if g.flags&cuda.GraphAutoFree != 0 && !captured {
		stale = g.made
		g.made = nil
		for _, s := range g.steps {
			if s.op == stepAlloc {
				g.made = append(g.made, s.id)
			}
		}
		stale = append(stale, g.made...) // an earlier executable of the same graph may have left them
	}
	if g.flags&cuda.GraphDeviceLaunch != 0 && t.mayCopyFromDevice() {
		return append(slices.Clip(g.steps), deviceLaunchStep), stale
	}
	return g.steps, stale
}

// mayCopyFromDevice needs t.mu. It reports whether a graph that kernels can launch has a copy.
func (t *Tracer) mayCopyFromDevice() bool {
	mayCopy := func(s step) bool { return s.op == stepCopy || s.op == stepOpaque }
	for _, g := range t.graphOf {
		if g.flags&cuda.GraphDeviceLaunch != 0 && slices.ContainsFunc(g.steps, mayCopy) {
			return true
		}
	}
	return false
}

// inGraphMemory reports whether a graph will allocate an address. Until then the driver does not know it.
func (t *Tracer) inGraphMemory(address uintptr) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	holds := func(s step) bool { return s.op == stepAlloc && s.kind.OnDevice() && address-s.id < uintptr(s.bytes) }
	for _, open := range t.captureOfStream {
		if slices.ContainsFunc(open.steps, holds) {
			return true
		}
	}
	for _, g := range t.graphOf {
		if slices.ContainsFunc(g.steps, holds) {
			return true
		}
	}
	return false
}
