package trace

import (
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
)

// place is the source or the target of a copy: a memory type, and the address if that decides.
type place struct {
	memory  uint32
	address uintptr
}

// inferred is a place whose memory type only its address tells.
func inferred(address uintptr) place { return place{cuda.MemoryUnified, address} }

var unplacedStep = step{op: stepOpaque, why: doubt.Of(doubt.CopyUnplaced)}

func (t *Tracer) copy(c *call) {
	if t.ignoresDetails() {
		return
	}
	t.identify(c)
	submit := func(s step) { t.submit(c, &s) }
	n := int64(c.arg(size)) // bytes, or for a batch its copies
	switch c.row.action {
	case copyFixed:
		submit(step{op: stepCopy, direction: c.row.direction, bytes: n})
	case copyInferred:
		submit(t.copyStep(c, inferred(c.arg(other)), inferred(c.arg(handle)), n))
	case copy2D:
		r := cuda.Foreign[cuda.Copy2D](c.arg(desc))
		submit(t.copyStep(c, place{r.SrcType, r.SrcDevice}, place{r.DstType, r.DstDevice}, int64(r.Width*r.Height)))
	case copy3D:
		submit(t.boxCopy(c, cuda.Foreign[cuda.Copy3D](c.arg(desc))))
	case copyBatch:
		to := cuda.ForeignSlice[uintptr](c.arg(desc), int(n))
		from := cuda.ForeignSlice[uintptr](c.arg(desc2), int(n))
		for i, bytes := range cuda.ForeignSlice[int64](c.arg(desc3), int(n)) {
			submit(t.copyStep(c, inferred(from[i]), inferred(to[i]), bytes))
		}
	default:
		if !c.has(size) {
			n = 1
		}
		for _, op := range cuda.ForeignSlice[cuda.BatchCopy](c.arg(desc), int(n)) {
			submit(t.batchCopy(c, &op))
		}
	}
}

func (t *Tracer) boxCopy(c *call, b *cuda.Copy3D) step {
	bytes := int64(b.Width * b.Height * b.Depth)
	return t.copyStep(c, place{b.SrcType, b.SrcDevice}, place{b.DstType, b.DstDevice}, bytes)
}

// batchCopy describes a copy whose extent is in bytes between pointers, and otherwise in the array's elements.
func (t *Tracer) batchCopy(c *call, op *cuda.BatchCopy) step {
	bits := uint64(8)
	var places [2]place
	for i, operand := range [...]cuda.Operand{op.Src, op.Dst} {
		if operand.Type != cuda.OperandArray {
			places[i] = inferred(operand.Handle)
			continue
		}
		reply, code := t.query(c, "cuArray3DGetDescriptor_v2", cuda.Out, operand.Handle)
		if code != 0 {
			return unplacedStep
		}
		places[i] = place{memory: cuda.MemoryArray}
		bits = elementBits(*cuda.At[cuda.Array3D](&reply))
	}
	return t.copyStep(c, places[0], places[1], int64(op.Width*op.Height*op.Depth*bits/8))
}

func (t *Tracer) copyStep(c *call, from, to place, bytes int64) step {
	fromHost, known := t.onHost(c, from)
	toHost, alsoKnown := t.onHost(c, to)
	s := step{op: stepCopy, direction: ledger.OnDevice, bytes: bytes}
	switch {
	case !known || !alsoKnown:
		return unplacedStep
	case fromHost && toHost:
		return step{}
	case fromHost:
		s.direction = ledger.ToDevice
	case toHost:
		s.direction = ledger.ToHost
	}
	return s
}

// onHost asks the driver, which alone knows of module globals and of memory older than the trace.
func (t *Tracer) onHost(c *call, p place) (host, known bool) {
	if p.memory != cuda.MemoryUnified {
		return p.memory == cuda.MemoryHost, true
	}
	if c.queued { // it may have been freed by now
		if memory, known := t.ledger.MemoryAt(p.address); known {
			return !memory.Kind.OnDevice(), true
		}
		// Any context will do for the query, and the call's own may be gone.
		c = &call{row: c.row, Call: ledger.Call{Stream: c.Stream}}
	}
	reply, code := t.query(c, "cuPointerGetAttribute", cuda.Out, cuda.PointerMemoryType, p.address)
	switch code {
	case 0:
		return reply[0] == cuda.MemoryHost, true
	case cuda.InvalidValue: // it is ordinary host memory, or a graph's that is not allocated yet
		buildingGraph := c.row.action == addNode || c.row.action == addCopyNode || t.isCaptured(c)
		return !buildingGraph || !t.inGraphMemory(p.address), true
	}
	return false, false
}
