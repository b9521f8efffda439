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
	foreign bool      // we saw nodes added to it, but not its creation
	flags   uintptr   // of an executable
	made    []uintptr // what the last launch allocated, if the next frees it
}

type graphs struct {
	byGraph  map[uintptr]*graph // graphs and executables
	edited   uint64             // when a node of some unknown graph was last changed
	byStream map[streamKey]*capture
	byEvent  map[uintptr]*capture
	captures atomic.Int32
}

// Memory nodes can be neither changed nor put in a conditional's body, so only copies are in doubt.
var (
	editedStep       = step{op: stepOpaque, why: doubt.Of(doubt.GraphEdited)}
	conditionalStep  = step{op: stepOpaque, why: doubt.Of(doubt.GraphConditional)}
	deviceLaunchStep = step{op: stepOpaque, why: doubt.Of(doubt.GraphDeviceLaunch)}
	unseenStep       = step{op: stepOpaque, why: doubt.Of(doubt.GraphUnseen)}
)

func (t *Tracer) initGraphs() {
	t.byGraph, t.byStream, t.byEvent = map[uintptr]*graph{}, map[streamKey]*capture{}, map[uintptr]*capture{}
}

func (t *Tracer) dropGraph(id uintptr, tick uint64) {
	if g := t.byGraph[id]; g != nil && g.born <= tick {
		delete(t.byGraph, id)
	}
}

func (t *Tracer) stepsOf(id uintptr) []step {
	switch g := t.byGraph[id]; {
	case g == nil:
		return []step{unseenStep}
	case g.foreign:
		return append(slices.Clip(g.steps), unseenStep)
	case g.born < t.edited:
		return append(slices.Clip(g.steps), editedStep)
	default:
		return slices.Clip(g.steps)
	}
}

func (t *Tracer) extend(id uintptr, tick uint64, steps ...step) {
	g := t.byGraph[id]
	if g == nil {
		g = &graph{born: tick, foreign: true}
		t.byGraph[id] = g
	}
	if g.foreign && !t.capturing() {
		t.edited = tick // it may be the child of any graph
	}
	g.steps = append(g.steps, steps...)
}

func (t *Tracer) changeGraph(c *call) {
	t.followGraph(c)
	t.record(c, c.row.kind, c.made(), 0)
}

func (t *Tracer) followGraph(c *call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	target := t.byGraph[c.arg(handle)]
	switch action := c.row.action; {
	case action == editNode:
		t.edited = c.Tick
	case c.has(out):
		g := &graph{born: c.Tick, flags: c.arg(size)}
		if c.has(other) {
			g.steps = t.stepsOf(c.arg(other))
		}
		if c.has(desc) {
			g.flags = uintptr(cuda.Foreign[cuda.Instantiation](c.arg(desc)).Flags)
		}
		t.byGraph[c.made()] = g
	case target == nil:
	case action == updateExec:
		target.steps = t.stepsOf(c.arg(other))
	case !slices.Contains(target.steps, editedStep):
		target.steps = append(slices.Clip(target.steps), editedStep)
	}
}

func (t *Tracer) addNode(c *call) {
	t.identify(c)
	action, at, child := c.row.action, c.arg(desc), cuda.ChildNode{Graph: c.arg(other)}
	s := step{op: stepFree, id: c.arg(other)}
	if action == addNode {
		node := cuda.Foreign[cuda.Node](at)
		at += cuda.NodeBodyOffset
		switch node.Type {
		case cuda.NodeAlloc:
			action = addAllocNode
		case cuda.NodeFree:
			s.id = node.Body[0]
		case cuda.NodeCopy:
			s = t.boxCopy(c, &cuda.Foreign[cuda.CopyNode](at).Copy)
		case cuda.NodeKernel:
			action = addKernelNode
		case cuda.NodeChild:
			action, child = addChildNode, *cuda.Foreign[cuda.ChildNode](at)
		case cuda.NodeConditional:
			s = conditionalStep
		default:
			return
		}
	}
	switch action {
	case addAllocNode:
		node := cuda.Foreign[cuda.AllocNode](at)
		s = step{op: stepAlloc, kind: ledger.Graphed, id: node.Address, bytes: int64(node.Size), device: deviceOf(&node.Placement)}
	case addCopyNode:
		s = t.boxCopy(c, cuda.Foreign[cuda.Copy3D](at))
	case addKernelNode:
		node := cuda.Foreign[cuda.KernelNode](at)
		function := node.Function
		if function == 0 {
			function = node.Kernel
		}
		s = step{op: stepLaunch, kernel: t.kernel(c, function), bytes: int64(node.Shared)}
	default:
	}
	s.site = c.Site

	t.mu.Lock()
	defer t.mu.Unlock()
	if action != addChildNode {
		t.extend(c.arg(handle), c.Tick, s)
		return
	}
	t.extend(c.arg(handle), c.Tick, t.stepsOf(child.Graph)...)
	if child.Ownership == cuda.ChildGraphMoved {
		delete(t.byGraph, child.Graph)
		t.ledger.Free(ledger.Graph, child.Graph, c.Tick, c.Root)
	}
}

func (t *Tracer) launchGraph(c *call) {
	t.identify(c)
	captured := t.isCaptured(c)
	steps, stale := t.beginLaunch(c.arg(handle), captured)
	for _, id := range stale {
		t.ledger.Free(ledger.Graphed, id, c.Tick, c.Root)
	}
	for _, s := range steps {
		if captured {
			t.capture(c, &s)
			continue
		}
		at := c.Call
		if s.site != nil {
			at.Site = s.site
		}
		if s == unseenStep {
			t.noteMiss(&at, s.why)
		}
		t.count(&at, &s, true)
	}
}

// beginLaunch returns an executable's steps, and the memory that the driver frees before it takes them.
func (t *Tracer) beginLaunch(id uintptr, captured bool) (steps []step, stale []uintptr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	g := t.byGraph[id]
	if g == nil {
		return []step{unseenStep}, nil
	}
	if g.flags&cuda.GraphAutoFree != 0 && !captured {
		stale, g.made = g.made, nil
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

// mayCopyFromDevice reports whether a graph that kernels can launch has a copy.
func (t *Tracer) mayCopyFromDevice() bool {
	for _, g := range t.byGraph {
		if g.flags&cuda.GraphDeviceLaunch != 0 && slices.ContainsFunc(g.steps, func(s step) bool { return s.op == stepCopy || s.op == stepOpaque }) {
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
	for _, open := range t.byStream {
		if slices.ContainsFunc(open.steps, holds) {
			return true
		}
	}
	for _, g := range t.byGraph {
		if slices.ContainsFunc(g.steps, holds) {
			return true
		}
	}
	return false
}
