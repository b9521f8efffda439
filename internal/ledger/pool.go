package ledger

import (
	"maps"
	"slices"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/stack"
)

// A library's pool is a layer above the driver. Its blocks are entries
// like any other, and the slabs that they lie in become overhead.

// Layer is a library's pool that reports its blocks.
type Layer uint32

// ofDriver stands for the layer of all that is no block.
const ofDriver Layer = 0

type blockKey struct {
	layer   Layer
	address uintptr
}

// Misuse is a call of a Layer that cannot be right.
type Misuse struct {
	Site    *stack.Site
	Address uintptr
	Size    int64 // negative for an allocation, and 0 for a free
}

type pools struct {
	layers        Layer // the newest
	hasUsersPools bool
	hookedLayers  map[Layer]bool // those of known libraries that are alive
	innerLayers   map[Layer]bool // the users' that have cut a block out of one of theirs

	blocks    index
	doubled   map[blockKey][]*entry // blocks whose address was handed out again before they came back, oldest first
	slabSites map[*stack.Site]bool  // that have made a slab, and so make nothing else
	unplaced  map[uintptr]bool      // addresses of blocks that lie in no entry
	libraries map[*known.Library]*PoolState

	pinnedSlabs map[*entry]bool // the live entries whose use is known.PinnedSlab
}

func newPools() pools {
	return pools{
		hookedLayers: map[Layer]bool{},
		innerLayers:  map[Layer]bool{},
		doubled:      map[blockKey][]*entry{},
		slabSites:    map[*stack.Site]bool{},
		unplaced:     map[uintptr]bool{},
		libraries:    map[*known.Library]*PoolState{},
		pinnedSlabs:  map[*entry]bool{},
	}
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
	l.hasUsersPools = true
	return l.layers
}

// HandOut records a block. It is on its slab's device, or pinned if that is. If the slab is unknown it counts
// as the device's, and askIfPinned says whether some scope needs to know better.
func (l *Ledger) HandOut(c *Call, layer Layer, address uintptr, size int64) (askIfPinned bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	o := l.owner(c)
	kind, placed := Block, false
	var library *known.Library // whose slab it lies in
	l.slabsAt(address, address+uintptr(max(size, 1)), func(slab *entry) {
		l.makeSlab(slab)
		if slab.kind.IsHandle() {
			return // a reserved range of addresses, which is on no device
		}
		placed = true
		c.Device = int(slab.device)
		if slab.kind.IsBlock() && slab.size > size {
			l.innerLayers[layer] = true
		}
		if !slab.kind.OnDevice() {
			kind = HostBlock
		} else if isLibrarySlab(slab) {
			library = slab.site.Library
		}
	})
	// A pool inside one tensor says nothing about the others. While the hooks work, none needs to.
	mayReportALibrary := !l.innerLayers[layer]
	if library != nil && mayReportALibrary && !l.poolOf(library).Hooked {
		l.poolOf(library).Reported = true
	}
	if !placed && mayReportALibrary && len(l.unplaced) < maxUnplaced {
		l.unplaced[address] = true
	}
	l.newBlock(c, o, blockKey{layer, address}, kind, size)
	return !placed && len(l.limitingPinned) > 0
}

func (l *Ledger) newBlock(c *Call, o ownership, key blockKey, kind Kind, size int64) *entry {
	if old := l.blocks.get(key.layer, key.address); old != nil {
		l.blocks.remove(old)
		l.doubled[key] = append(l.doubled[key], old)
	}
	e := l.newEntry(c, o, kind, key.address, size)
	e.layer = key.layer
	l.blocks.add(e)
	return e
}

// TakeBack settles the oldest block at an address, and reports whether there was one.
func (l *Ledger) TakeBack(layer Layer, address uintptr, root goruntime.Root) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := blockKey{layer, address}
	e := l.blocks.get(layer, address)
	if e == nil {
		return false
	}
	switch older := l.doubled[key]; len(older) {
	case 0:
		l.blocks.remove(e)
	case 1:
		e = older[0]
		delete(l.doubled, key)
	default:
		e = older[0]
		l.doubled[key] = older[1:]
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
		o.scope = o.group.enclosing // only that one is surely at fault
		l.eachCandidate(o, func(s *Scope) { s.usage.Doubt = doubt.Of(doubt.StrayMisuse) })
	}
	if s := o.scope; s.isOpen() && len(s.usage.Misuses) < maxMisuses {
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

// makeSlab takes an entry out of the figures, along with those that the same line of the pool took
// from the driver for later.
func (l *Ledger) makeSlab(e *entry) {
	if e.use == known.Slab {
		return
	}
	if !l.slabSites[e.site] && !e.site.Partial && !e.kind.IsBlock() {
		l.slabSites[e.site] = true
		for other := range l.live[e.kind.space()].all {
			if other.site == e.site && other != e {
				l.makeSlab(other)
			}
		}
	}
	if !e.kind.IsHandle() {
		l.uncount(e)
	}
	if e.shared != nil {
		e.shared.group.live -= e.sharedUnits()
	}
	delete(l.pinnedSlabs, e)
	l.noteSlabInRooms(e)
	e.use = known.Slab
	if len(l.withManyRuns) == 0 { // see markSharedOverhead
		l.unmarkShared(e)
	}
}

// uncount takes an allocation back. Where it has left the window, it can only be counted as freed.
func (l *Ledger) uncount(e *entry) {
	for s := range e.origin.outward {
		if !e.countsFor(s) {
			continue
		}
		inTime := s.cancel(e)
		if inTime {
			continue
		}
		s.countFree(e, l.clock, true)
		if e.kind.OnDevice() {
			s.usage.SlabCounted = true
		} else {
			s.usage.PinnedPools.SlabCounted = true
		}
	}
}
