package trace

import (
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
)

// end is one end of a copy: a memory type, and the address if that decides.
type end struct {
	memory  uint32
	address uintptr
}

func inferred(address uintptr) end { return end{cuda.MemoryUnified, address} }

var unplacedStep = step{op: stepOpaque, why: doubt.Of(doubt.CopyUnplaced)}

func (t *Tracer) copy(c *call) {
	if t.unheeded() {
		return
	}
	t.identify(c)
	submit := func(s step) { t.submit(c, &s) }
	switch n := int64(c.arg(size)); c.row.action {
	case copyFixed:
		submit(step{op: stepCopy, direction: c.row.direction, bytes: n})
	case copyInferred:
		submit(t.copyStep(c, inferred(c.arg(other)), inferred(c.arg(handle)), n))
	case copy2D:
		r := cuda.Foreign[cuda.Copy2D](c.arg(desc))
		submit(t.copyStep(c, end{r.SrcType, r.SrcDevice}, end{r.DstType, r.DstDevice}, int64(r.Width*r.Height)))
	case copy3D:
		submit(t.boxCopy(c, cuda.Foreign[cuda.Copy3D](c.arg(desc))))
	case copyBatch:
		to, from := cuda.ForeignSlice[uintptr](c.arg(desc), int(n)), cuda.ForeignSlice[uintptr](c.arg(desc2), int(n))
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
	return t.copyStep(c, end{b.SrcType, b.SrcDevice}, end{b.DstType, b.DstDevice}, int64(b.Width*b.Height*b.Depth))
}

// batchCopy's extent is in bytes between pointers, and otherwise in the array's elements.
func (t *Tracer) batchCopy(c *call, op *cuda.BatchCopy) step {
	bits := uint64(8)
	var ends [2]end
	for i, operand := range [...]cuda.Operand{op.Src, op.Dst} {
		if ends[i] = inferred(operand.Handle); operand.Type != cuda.OperandArray {
			continue
		}
		reply, code := t.ask(c, "cuArray3DGetDescriptor_v2", cuda.Out, operand.Handle)
		if code != 0 {
			return unplacedStep
		}
		ends[i], bits = end{memory: cuda.MemoryArray}, elementBits(*cuda.At[cuda.Array3D](&reply))
	}
	return t.copyStep(c, ends[0], ends[1], int64(op.Width*op.Height*op.Depth*bits/8))
}

func (t *Tracer) copyStep(c *call, from, to end, bytes int64) step {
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
func (t *Tracer) onHost(c *call, e end) (host, known bool) {
	if e.memory != cuda.MemoryUnified {
		return e.memory == cuda.MemoryHost, true
	}
	if c.queued { // it may have been freed by now
		if kind, known := t.ledger.KindAt(e.address); known {
			return !kind.OnDevice(), true
		}
		c = &call{row: c.row, Call: ledger.Call{Stream: c.Stream}, thread: c.thread} // any context will do, and this one may be gone
	}
	switch reply, code := t.ask(c, "cuPointerGetAttribute", cuda.Out, cuda.PointerMemoryType, e.address); code {
	case 0:
		return reply[0] == cuda.MemoryHost, true
	case cuda.InvalidValue:
		building := c.row.action == addNode || c.row.action == addCopyNode || t.isCaptured(c)
		return !building || !t.inGraphMemory(e.address), true
	}
	return false, false
}
