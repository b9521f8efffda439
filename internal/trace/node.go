package trace

import (
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/ledger"
)

// addNode adds a step to a graph that the program builds by hand.
func (t *Tracer) addNode(c *call) {
	t.identify(c)
	switch c.row.action {
	case addAllocNode:
		t.addStep(c, allocStep(c.arg(desc)))
	case addFreeNode:
		t.addStep(c, step{op: stepFree, id: c.arg(other)})
	case addCopyNode:
		t.addStep(c, t.boxCopy(c, cuda.Foreign[cuda.Copy3D](c.arg(desc))))
	case addKernelNode:
		t.addStep(c, t.launchStep(c, c.arg(desc)))
	case addChildNode:
		t.addChild(c, cuda.ChildNode{Graph: c.arg(other)})
	default:
		t.addTypedNode(c)
	}
}

// addTypedNode is for cuGraphAddNode, which takes a node of any type.
func (t *Tracer) addTypedNode(c *call) {
	node := cuda.Foreign[cuda.Node](c.arg(desc))
	body := c.arg(desc) + cuda.NodeBodyOffset
	switch node.Type {
	case cuda.NodeAlloc:
		t.addStep(c, allocStep(body))
	case cuda.NodeFree:
		t.addStep(c, step{op: stepFree, id: node.Body[0]})
	case cuda.NodeCopy:
		t.addStep(c, t.boxCopy(c, &cuda.Foreign[cuda.CopyNode](body).Copy))
	case cuda.NodeKernel:
		t.addStep(c, t.launchStep(c, body))
	case cuda.NodeChild:
		t.addChild(c, *cuda.Foreign[cuda.ChildNode](body))
	case cuda.NodeConditional:
		t.addStep(c, conditionalStep)
	}
}

func allocStep(params uintptr) step {
	node := cuda.Foreign[cuda.AllocNode](params)
	return step{
		op: stepAlloc, kind: ledger.Graphed,
		id: node.Address, bytes: int64(node.Size), device: deviceOf(&node.Placement),
	}
}

func (t *Tracer) launchStep(c *call, params uintptr) step {
	node := cuda.Foreign[cuda.KernelNode](params)
	function := node.Function
	if function == 0 { // read only then, since the struct's first version ends before it
		function = node.Kernel
	}
	return step{op: stepLaunch, kernel: t.kernel(c, function), bytes: int64(node.Shared)}
}

func (t *Tracer) addStep(c *call, s step) {
	s.site = c.Site
	t.mu.Lock()
	defer t.mu.Unlock()
	t.extend(c.arg(handle), c.Tick, s)
}

func (t *Tracer) addChild(c *call, child cuda.ChildNode) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.extend(c.arg(handle), c.Tick, t.stepsOf(child.Graph)...)
	if child.Ownership == cuda.ChildGraphMoved { // the parent will destroy it
		delete(t.graphOf, child.Graph)
		t.ledger.Free(ledger.Graph, child.Graph, c.Tick, c.Root)
	}
}
