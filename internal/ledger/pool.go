package ledger

import (
	"maps"
	"slices"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/stack"
)

// A library's pool is a layer above the driver: its blocks are entries, and the slabs that they lie in count for nothing.

// Layer is a library's pool that reports its blocks.
type Layer uint32

type blockKey struct {
	layer   Layer
	address uintptr
}

// PoolState is what the ledger has seen of a known library's pool.
type PoolState struct {
	On       bool // it held a slab while the scope was open
	Off      bool // a tensor has come straight from the driver
	Reported bool // a Layer has handed out blocks of its slabs

	slabs int
	ended uint64 // when it last gave one back
}

// Misuse is a call of a Layer that cannot be right.
type Misuse struct {
	Site    *stack.Site
	Address uintptr
	Size    int64 // negative for an allocation, and 0 for a free
}

type pools struct {
	layers    Layer
	blocks    map[blockKey]*entry
	doubled   map[blockKey][]*entry // handed out again before the Free of these, oldest first
	slabSites map[*stack.Site]bool
	unplaced  map[uintptr]bool // addresses of blocks that lie in no entry
	libraries map[*known.Library]*PoolState
}

const (
	maxUnplaced = 1 << 16
	maxMisuses  = 10
)

// NewLayer returns a layer with no blocks.
func (l *Ledger) NewLayer() Layer {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.layers++
	return l.layers
}

// HandOut records a block.
func (l *Ledger) HandOut(c *Call, layer Layer, address uintptr, size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	kind, placed := Block, false
	l.overlapping(address, address+uintptr(max(size, 1)), func(slab *entry) {
		if l.makeSlab(slab); slab.kind.IsHandle() {
			return
		}
		if placed, c.Device = true, int(slab.device); !slab.kind.OnDevice() {
			kind = HostBlock
		} else if slab.site.DeviceUse == known.Slab {
			l.library(slab.site).Reported = true
		}
	})
	if !placed && len(l.unplaced) < maxUnplaced {
		l.unplaced[address] = true
	}
	key := blockKey{layer, address}
	if old := l.blocks[key]; old != nil {
		l.doubled[key] = append(l.doubled[key], old)
	}
	l.blocks[key] = l.enter(c, kind, address, size)
}

// TakeBack settles a block, and reports whether there was one.
func (l *Ledger) TakeBack(layer Layer, address uintptr, root stack.Root) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := blockKey{layer, address}
	e := l.blocks[key]
	if olds := l.doubled[key]; len(olds) > 0 {
		if e, l.doubled[key] = olds[0], olds[1:]; len(olds) == 1 {
			delete(l.doubled, key)
		}
	} else if delete(l.blocks, key); e == nil {
		return false
	}
	l.settle(e, root)
	return true
}

// Misused tells the scope that a call belongs to that it cannot be right.
func (l *Ledger) Misused(c *Call, address uintptr, size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	o := l.owner(c)
	if o.group != nil {
		o.scope = o.group.domain
		l.doubtInside(o, func(s *Scope) { s.usage.Doubt = doubt.Of(doubt.StrayMisuse) })
	}
	if s := o.scope; s.state != nil && len(s.usage.Misuses) < maxMisuses {
		s.usage.Misuses = append(s.usage.Misuses, Misuse{c.Site, address, size})
	}
}

// Unplaced returns, and forgets, the addresses of the blocks whose slab the ledger does not know.
func (l *Ledger) Unplaced() []uintptr {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer clear(l.unplaced)
	return slices.Sorted(maps.Keys(l.unplaced))
}

// makeSlab takes an entry out of the figures, along with those that the same call of the pool took for later.
func (l *Ledger) makeSlab(e *entry) {
	if e.use == known.Slab {
		return
	}
	if !l.slabSites[e.site] {
		l.slabSites[e.site] = true
		for _, other := range l.live[kindTable[e.kind].space] {
			if other.site == e.site && other != e {
				l.makeSlab(other)
			}
		}
	}
	if !e.noted() && !e.kind.IsHandle() {
		for s := range e.origin.outward {
			if e.countsFor(s) && !s.cancel(e) && e.kind.OnDevice() {
				s.usage.SlabCounted = true
				s.release(e, true)
			}
		}
	}
	if e.use = known.Slab; e.stray != nil {
		l.dropStray(e)
	}
}

// useOf says what a new entry is for, as far as its site tells.
func (l *Ledger) useOf(site *stack.Site, kind Kind) known.Use {
	switch {
	case len(l.slabSites) > 0 && l.slabSites[site]:
		if site.DeviceUse != known.Slab {
			return known.Slab
		}
	case site.Library == nil, kind.isBlock():
		return known.Ordinary
	}
	switch {
	case kind.IsHandle():
		return known.Kept
	case !kind.OnDevice():
		return site.PinnedUse
	case site.DeviceUse == known.Slab:
		l.library(site).slabs++
	case site.DeviceUse == known.Tensor:
		l.library(site).Off = true
	}
	return site.DeviceUse
}

func (l *Ledger) library(site *stack.Site) *PoolState {
	if l.libraries[site.Library] == nil {
		l.libraries[site.Library] = new(PoolState)
	}
	return l.libraries[site.Library]
}

func (l *Ledger) slabEnded(e *entry) {
	if e.site.DeviceUse == known.Slab && e.kind.OnDevice() {
		state := l.library(e.site)
		state.slabs, state.ended = state.slabs-1, l.clock
	}
}

// poolStates has the key nil if there are blocks in slabs that the ledger does not know.
func (l *Ledger) poolStates(s *Scope) (states map[*known.Library]PoolState) {
	if len(l.libraries)+len(l.unplaced) == 0 {
		return nil
	}
	states = map[*known.Library]PoolState{nil: {Reported: len(l.unplaced) > 0}}
	for library, state := range l.libraries {
		states[library] = PoolState{On: state.slabs > 0 || state.ended > s.start, Off: state.Off, Reported: state.Reported}
	}
	return states
}
