package ledger

import "github.com/gpumem/gpumem/internal/known"

// PinnedPools is how pools may have made a scope's PinnedPeak wrong. Only a scope with Config.LimitsPinned has it all.
type PinnedPools struct {
	// Elsewhere has a pool with no hooks, which may serve a block from any of its slabs.
	// Some of those did not surely count for the scope, at its first run or later.
	Elsewhere   *known.Library
	SharedSlab  bool // one that did count may be another test's
	SlabCounted bool // a slab of a pool that reports its blocks was recognised too late
	Untraced    bool // a pool handed out a block of pinned memory that is older than the trace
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

// HandedOutUntracedPinned follows a HandOut whose block the driver has found to be pinned.
func (l *Ledger) HandedOutUntracedPinned(c *Call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	o := l.owner(c)
	for _, s := range l.limitingPinned {
		if o.relationTo(s) != Anothers {
			s.usage.PinnedPools.Untraced = true
		}
	}
}
