package trace

import (
	"maps"
	"slices"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/ledger"
)

// block is memory from cuMemCreate. It lives until it has neither a handle nor a mapping.
type block struct {
	handle            uintptr
	born              uint64 // also its id in the ledger, since handles are reused
	handles, mappings int
}

type mapping struct {
	block *block // nil if it was imported, or is older than the trace
	size  uintptr
	born  uint64
}

// Each index lists oldest first: a handle or an address can be handed out again
// before the call that released it has returned.
type virtual struct {
	blocks   map[uintptr][]*block
	mappings map[uintptr][]mapping
}

func (t *Tracer) changeVirtual(c *call) {
	if c.row.action == createBlock {
		t.createBlock(c)
		return
	}
	touched := t.touchBlocks(c)
	if len(touched) == 0 {
		return
	}
	c.Site = c.site()
	for _, id := range touched {
		if c.result != 0 {
			t.ledger.FreeFailed(&c.Call, ledger.Virtual, id, c.result)
		} else {
			t.ledger.Free(ledger.Virtual, id, c.Tick, c.Site.Root)
		}
	}
}

func (t *Tracer) createBlock(c *call) {
	t.identify(c)
	kind := ledger.HostVirtual
	if device := deviceOf(cuda.Foreign[cuda.Placement](c.arg(desc))); device >= 0 {
		kind, c.Device = ledger.Virtual, device
	}
	b := &block{handle: c.made(), born: c.Tick, handles: 1}
	t.ledger.Alloc(&c.Call, kind, uintptr(b.born), int64(c.arg(size)))
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.blocks == nil {
		t.blocks, t.mappings = map[uintptr][]*block{}, map[uintptr][]mapping{}
	}
	t.blocks[b.handle] = append(t.blocks[b.handle], b)
}

// touchBlocks returns the ids of the blocks that a call freed, or that it failed to let go of.
func (t *Tracer) touchBlocks(c *call) (ids []uintptr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.blocks == nil {
		return nil
	}
	drop := func(b *block, count *int) {
		if c.result == 0 {
			if *count--; b.handles+b.mappings > 0 {
				return
			}
			deleteFrom(t.blocks, b.handle, slices.Index(t.blocks[b.handle], b))
		}
		ids = append(ids, uintptr(b.born))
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

func (t *Tracer) blockOf(handle uintptr, tick uint64) *block {
	for _, b := range slices.Backward(t.blocks[handle]) {
		if b.born <= tick {
			return b
		}
	}
	return nil
}

// unmap returns the blocks of the mappings in the call's range, and forgets those if it succeeded.
func (t *Tracer) unmap(c *call) (blocks []*block) {
	at, end := c.arg(handle), c.arg(handle)+c.arg(size)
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
	for at := range maps.Keys(t.mappings) {
		if at > after {
			end = min(end, at)
		}
	}
	return end
}

func deleteFrom[V any](index map[uintptr][]V, key uintptr, i int) {
	if index[key] = slices.Delete(index[key], i, i+1); len(index[key]) == 0 {
		delete(index, key)
	}
}
