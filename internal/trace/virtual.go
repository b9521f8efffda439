package trace

import (
	"slices"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/ledger"
)

// block is memory from cuMemCreate. It lives until it has no handle, no mapping and nothing exported.
type block struct {
	handle            uintptr
	born              uint64 // also its id in the ledger, since handles are reused
	handles, mappings int
	exports           int    // open descriptors, and imports of those
	origin            *block // for an import of this process's own
}

type mapping struct {
	block *block // nil if it is older than the trace
	size  uintptr
	born  uint64
}

// virtual is the Tracer's state for this file and export.go. Its lists are oldest first:
// a handle or an address can be handed out again before the call that released it has returned.
type virtual struct {
	blocks      map[uintptr][]*block  // by handle
	mappings    map[uintptr][]mapping // by address
	descriptors map[int]descriptor
	exported    atomic.Int32 // how many descriptors there are
}

func newVirtual() virtual {
	return virtual{
		blocks:      map[uintptr][]*block{},
		mappings:    map[uintptr][]mapping{},
		descriptors: map[int]descriptor{},
	}
}

// changeBlocks follows a call that adds or drops handles or mappings.
func (t *Tracer) changeBlocks(c *call) {
	t.noticeClosed()
	if c.row.releases {
		t.noteRelease(c)
	}
	if c.row.releases && !t.rooms.isEmpty() && !t.knowsBlock(c) {
		t.makeRoom(c, ledger.Freed{})
	}
	for _, id := range t.touchBlocks(c) {
		t.freeImplied(c, ledger.Virtual, id)
	}
}

// knowsBlock reports whether the block that a call releases, or the first that it unmaps, was made under the trace.
func (t *Tracer) knowsBlock(c *call) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.row.action == releaseBlock {
		return t.blockOf(c.arg(handle), c.Tick) != nil
	}
	mapped := t.mappings[c.arg(handle)]
	return len(mapped) > 0 && mapped[0].block != nil
}

func (t *Tracer) createBlock(c *call) {
	if c.row.action != importBlock { // a queued import may name a descriptor that has been closed since
		t.noticeClosed()
	}
	t.identify(c)
	kind := ledger.HostVirtual
	if c.row.action == importBlock {
		kind = ledger.Import
	} else if device := deviceOf(cuda.Foreign[cuda.Placement](c.arg(desc))); device >= 0 {
		kind = ledger.Virtual
		c.Device = device
	}
	b := &block{handle: c.made(), born: c.Tick, handles: 1}
	t.ledger.Alloc(&c.Call, kind, uintptr(b.born), int64(c.arg(size)))
	t.noteSlab(c, kind)
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.arg(value32) == cuda.HandleDescriptor {
		b.origin = t.exportedBlock(int(c.arg(other)))
	}
	if b.origin != nil {
		b.origin.exports++
	}
	t.blocks[b.handle] = append(t.blocks[b.handle], b)
}

// touchBlocks returns the ids of the blocks that a call freed, or that it failed to let go of.
func (t *Tracer) touchBlocks(c *call) (ids []uintptr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	drop := func(b *block, references *int) {
		if c.result != 0 {
			ids = append(ids, uintptr(b.born))
			return
		}
		*references--
		ids = append(ids, t.endIfUnused(b)...)
	}
	switch c.row.action {
	case mapBlock:
		b := t.blockOf(c.arg(other), c.Tick)
		if b != nil {
			b.mappings++
			t.ledger.Place(ledger.Virtual, uintptr(b.born), c.arg(handle), c.arg(size))
		}
		t.mappings[c.arg(handle)] = append(t.mappings[c.arg(handle)], mapping{b, c.arg(size), c.Tick})
	case retainBlock:
		if b := t.blockOf(c.made(), c.Tick); b != nil {
			b.handles++
		}
	case releaseBlock:
		if b := t.blockOf(c.arg(handle), c.Tick); b != nil {
			drop(b, &b.handles)
		}
	default:
		for _, b := range t.unmap(c) {
			drop(b, &b.mappings)
		}
	}
	return ids
}

// endIfUnused needs t.mu. It returns the ids of a block and of the one that it imports, if nothing keeps them alive.
func (t *Tracer) endIfUnused(b *block) (ids []uintptr) {
	if i := slices.Index(t.blocks[b.handle], b); i >= 0 && b.handles+b.mappings == 0 {
		deleteFrom(t.blocks, b.handle, i)
	}
	if b.handles+b.mappings+b.exports > 0 {
		return nil
	}
	if b.origin != nil {
		b.origin.exports--
		ids = t.endIfUnused(b.origin)
	}
	return append(ids, uintptr(b.born))
}

// blockOf needs t.mu. It returns the block that had a handle at a tick, or nil.
func (t *Tracer) blockOf(handle uintptr, tick uint64) *block {
	for _, b := range slices.Backward(t.blocks[handle]) {
		if b.born <= tick {
			return b
		}
	}
	return nil
}

// unmap needs t.mu. It returns the blocks of the mappings in the call's range, and forgets those if it succeeded.
func (t *Tracer) unmap(c *call) (blocks []*block) {
	at := c.arg(handle)
	end := at + c.arg(size)
	for at < end {
		list := t.mappings[at]
		if len(list) == 0 || list[0].born > c.Tick {
			at = t.nextMapping(at, end)
			continue
		}
		m := list[0]
		if m.block != nil {
			blocks = append(blocks, m.block)
		}
		if c.result == 0 {
			deleteFrom(t.mappings, at, 0)
		}
		at += m.size
	}
	return blocks
}

func (t *Tracer) nextMapping(after, end uintptr) uintptr {
	for at := range t.mappings {
		if at > after {
			end = min(end, at)
		}
	}
	return end
}

func deleteFrom[V any](index map[uintptr][]V, key uintptr, i int) {
	index[key] = slices.Delete(index[key], i, i+1)
	if len(index[key]) == 0 {
		delete(index, key)
	}
}
