package ledger

import "github.com/gpumem/gpumem/internal/known"

// PinnedPools is how pools may have made a scope's PinnedPeak wrong. Only a scope with Config.LimitsPinned has it all.
type PinnedPools struct {
	// Elsewhere has a pool with no hooks, which may serve a block from any of its slabs.
	// Some of those did not surely count for the scope, at its first run or later.
	Elsewhere   *known.Library
	SharedSlab  bool              // one that did count may be another test's
	SlabCounted bool              // a slab of a pool that reports its blocks was recognised too late
	Unplaced    map[Layer]uintptr // for each pool, a block in an unknown slab, which counted as the device's
}

func (l *Ledger) pinnedSlabTaken(e *entry, o ownership) {
	l.pinnedSlabs[e] = true
	for _, s := range l.limitingPinned {
		relation, pools := o.relationTo(s), &s.usage.PinnedPools
		isMeasuring := s.usage.Runs > 0
		if !isMeasuring || relation == Own && e.countsFor(s) {
			continue
		}
		pools.Elsewhere = e.site.Library
		pools.SharedSlab = pools.SharedSlab || relation == OwnShared
	}
}

// notePinnedSlabs is for the start of a scope's first run.
func (l *Ledger) notePinnedSlabs(s *Scope) {
	for e := range l.pinnedSlabs {
		s.usage.PinnedPools.Elsewhere = e.site.Library
	}
}

// noteUnplaced is for a block that lies in no entry.
func (l *Ledger) noteUnplaced(o ownership, block blockKey) {
	for _, s := range l.limitingPinned {
		if o.relationTo(s) == Anothers {
			continue
		}
		pools := &s.usage.PinnedPools
		if pools.Unplaced == nil {
			pools.Unplaced = map[Layer]uintptr{}
		}
		pools.Unplaced[block.layer] = block.address
	}
}
