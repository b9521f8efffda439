package ledger

import (
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/known"
)

// A known library's pool is a layer too, which the trace's hooks feed. Its
// slabs are told by their stacks, and some may be older than the trace.

// HookedPool is such a pool. Give its blocks back with TakeBack.
type HookedPool struct {
	Layer Layer
	Kind  Kind // of its blocks

	library  *known.Library
	device   int
	lastSlab span // spares most blocks the search for theirs
}

// NewHookedPool returns a pool with no blocks.
func (l *Ledger) NewHookedPool(library *known.Library, kind Kind, device int) *HookedPool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.layers++
	l.hookedLayers[l.layers] = true
	return &HookedPool{Layer: l.layers, Kind: kind, library: library, device: device}
}

// HandOutHooked records a block.
func (l *Ledger) HandOutHooked(c *Call, p *HookedPool, address uintptr, size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	o := l.owner(c)
	end := address + uintptr(max(size, 1))
	if !p.lastSlab.holds(address, end) {
		l.overlapping(address, end, func(slab *entry) { l.liesIn(p, slab) })
	}
	c.Device = p.device
	e := l.newBlock(c, o, blockKey{p.Layer, address}, p.Kind, size)
	l.hookedBlocks.add(spanOf(e))
	if p.Kind.OnDevice() && !e.isOverhead() {
		state := l.poolOf(p.library)
		state.lastBlock = l.clock
		if c.Goroutine == 0 {
			state.lastNativeBlock = l.clock
		}
	}
}

// liesIn is for an entry that a block of the pool lies in.
func (l *Ledger) liesIn(p *HookedPool, slab *entry) {
	l.makeSlab(slab)
	if slab.kind.IsHandle() {
		return // a reserved range of addresses, which is on no device
	}
	p.device = int(slab.device)
	p.lastSlab = l.placeOf(slab)
	if isLibrarySlab(slab) {
		l.poolOf(slab.site.Library).Hooked = true
	}
}

// takeBlocks takes all of a pool's blocks out of the index.
func (l *Ledger) takeBlocks(p *HookedPool) (blocks []*entry) {
	for e := range l.blocks.all {
		if e.layer == p.Layer {
			key := blockKey{e.layer, e.id}
			blocks = append(append(blocks, l.doubled[key]...), e)
			l.blocks.remove(e)
			delete(l.doubled, key)
		}
	}
	delete(l.hookedLayers, p.Layer)
	return blocks
}

// EndPool records that a pool is destroyed. As at the end of a context, what was never given back stays a leak.
func (l *Ledger) EndPool(p *HookedPool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.takeBlocks(p) {
		l.tearDown(e, goruntime.OtherRoot)
	}
}

// ForgetPool drops the blocks of a pool whose hooks cannot be believed. Its library's slabs hide their blocks again.
func (l *Ledger) ForgetPool(p *HookedPool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.takeBlocks(p) {
		l.settle(e, goruntime.OtherRoot)
	}
	l.poolOf(p.library).Hooked = false
}

// UseScratch records that a launch of a graph holds some blocks for a moment.
func (l *Ledger) UseScratch(c *Call, blocks []Share) {
	l.mu.Lock()
	defer l.mu.Unlock()
	o := l.owner(c)
	at := *c
	held := make([]*entry, 0, 16) // on the stack
	for _, block := range blocks {
		at.Site = block.Site
		held = append(held, l.newEntry(&at, o, Scratch, 0, block.Bytes))
	}
	for _, e := range held {
		l.settle(e, goruntime.OtherRoot)
	}
}
