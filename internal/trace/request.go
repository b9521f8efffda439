package trace

import (
	"cmp"
	"math"
	"math/bits"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/ledger"
)

// This file reads from a call's parameters, before the driver has, what the ledger will be told if it succeeds.

// pitchStep is what the driver rounds each row of a pitched allocation up to.
const pitchStep = 512

// requested returns the bytes that a call would take of a device, and sets that device in the call.
// It is 0 if a full card would not mind the call, or if the driver will refuse it for another reason.
func (t *Tracer) requested(c *call) (bytes int64) {
	needsContext := c.row.action != createBlock && !c.has(stream)
	if needsContext && c.Context == 0 || c.has(desc) && c.arg(desc) == 0 {
		return 0
	}
	switch c.row.action {
	case allocate:
		if c.row.kind == ledger.Plain {
			return product(c.arg(size), 1)
		}
	case allocatePitched:
		steps := c.arg(other)/pitchStep + min(c.arg(other)%pitchStep, 1)
		return product(uintptr(product(steps, pitchStep)), c.arg(size))
	case allocateArray2D, allocateArray3D:
		return max(arrayBytes(c), 0)
	case allocateAsync:
		t.mu.Lock()
		p, known := t.pools[c.arg(other)]
		t.mu.Unlock()
		if known {
			c.Device, c.Placed = p.device, true
		}
		return product(c.arg(size), 1)
	case createBlock:
		c.Device = deviceOf(cuda.Foreign[cuda.Placement](c.arg(desc)))
		return product(c.arg(size), 1)
	case launchGraph:
		return t.requestedByGraph(c)
	default:
	}
	return 0
}

// product multiplies sizes, and gives the largest there is for any that is larger.
func product(a, b uintptr) int64 {
	high, low := bits.Mul64(uint64(a), uint64(b))
	if high != 0 || low > math.MaxInt64 {
		return math.MaxInt64
	}
	return int64(low)
}

// requestedByGraph returns the most that a launch adds at any of its steps, on the device of its first allocation.
func (t *Tracer) requestedByGraph(c *call) (most int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	g := t.graphOf[c.arg(handle)]
	if g == nil {
		return 0
	}
	var added int64
	sizes := map[uintptr]int64{}
	device := streamsDevice
	for _, s := range g.steps {
		switch {
		case s.op == stepFree:
			added -= cmp.Or(sizes[s.id], t.ledger.SizeOf(ledger.Graphed, s.id))
		case s.op != stepAlloc || !s.kind.OnDevice():
		case len(sizes) == 0 || s.device == device:
			device = s.device
			sizes[s.id] = s.bytes
			added += s.bytes - t.ledger.SizeOf(ledger.Graphed, s.id) // it may replace that of an earlier launch
			most = max(most, added)
		}
	}
	if device != streamsDevice {
		c.Device, c.Placed = device, true
	}
	return most
}
