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
	freed := t.free(c, c.row.kind, id)
	t.noteFree(freed, false)
}

// free settles an entry that a call of the program's has freed.
func (t *Tracer) free(c *call, kind ledger.Kind, id uintptr) ledger.Freed {
	freed := t.ledger.Free(kind, id, c.Tick, c.Root)
	if !t.rooms.isEmpty() && id != 0 {
		t.makeRoom(c, freed)
	}
	return freed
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
