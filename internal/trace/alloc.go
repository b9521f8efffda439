package trace

import (
	"cmp"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/ledger"
)

// record tells the ledger of what a call has made.
func (t *Tracer) record(c *call, kind ledger.Kind, id uintptr, bytes int64) {
	if id != 0 {
		t.identify(c)
		t.ledger.Alloc(&c.Call, kind, id, bytes)
	}
}

// create records a handle, which takes no memory.
func (t *Tracer) create(c *call) {
	id := c.idOf(c.made())
	t.record(c, c.row.kind, id, 0)
	if c.has(size) { // it is a range of addresses
		t.ledger.Place(c.row.kind, id, id, c.arg(size))
	}
}

func (t *Tracer) release(c *call) {
	id := c.idOf(c.arg(handle))
	if c.row.kind.IsHandle() {
		t.forget(c, id)
	}
	t.freeNamed(c, c.row.kind, id, false)
}

// freeNamed settles the entry that a free names.
func (t *Tracer) freeNamed(c *call, kind ledger.Kind, id uintptr, async bool) {
	var freed ledger.Freed
	t.ledger.Release(&c.Call, kind, id, &freed)
	if !t.rooms.isEmpty() && id != 0 {
		t.makeRoom(c, freed)
	}
	t.noteFree(&freed, async)
}

// freeImplied settles an entry that goes as the result of a call, which does not name it.
func (t *Tracer) freeImplied(c *call, kind ledger.Kind, id uintptr) {
	freed := t.ledger.Free(kind, id, c.Tick, c.Root)
	if !t.rooms.isEmpty() {
		t.makeRoom(c, freed)
	}
}

// forget drops what the tracer itself knows of a handle.
func (t *Tracer) forget(c *call, id uintptr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch c.row.kind {
	case ledger.Pool:
		t.forgetPool(id, c.Tick)
	case ledger.Module, ledger.Library:
		t.forgetFunctions()
	case ledger.Graph, ledger.GraphExec:
		t.forgetGraph(id, c.Tick)
	case ledger.Stream:
		t.forgetStream(id, c.Tick)
	case ledger.Event:
		delete(t.captureOfEvent, id)
	case ledger.Context:
		delete(t.greenDevices, id)
	default:
	}
}

// importMemory records another process's memory, which cannot be freed while it is open here.
func (t *Tracer) importMemory(c *call) {
	reply, _ := t.query(c, "cuMemGetAddressRange_v2", cuda.Out, cuda.Out, c.made())
	t.record(c, ledger.Imported, c.made(), cmp.Or(int64(reply[1]), 1)) // a leak must have a size
}
