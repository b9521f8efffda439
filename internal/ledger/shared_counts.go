package ledger

// Telling each open scope of work that may be its own would take time in proportion to their number.
// So the ledger keeps running totals, and a scope's part is what they grew by while it was running.

// totals only grow.
type totals struct {
	shared       Tally // the work of all groups
	leftOut      Tally // the work that a scope which takes no strays may have asked for
	leftOutCalls int   // of that work, with those for handles, which no Tally counts
}

func (t *totals) add(o ownership, work Tally) {
	if o.group != nil {
		t.shared = t.shared.plus(work)
	}
	if o.mayBeLeftOut {
		t.leftOut = t.leftOut.plus(work)
		t.leftOutCalls++
	}
}

// isUncertain reports whether some scope that is not charged for a call may have asked for it.
func (o ownership) isUncertain() bool { return o.group != nil || o.mayBeLeftOut }

// tallyUncertain adds such work to the totals that it belongs in. It has been charged to o.scope.
func (l *Ledger) tallyUncertain(o ownership, work Tally) {
	l.totals.add(o, work)
	if o.group != nil {
		o.group.tally = o.group.tally.plus(work)
	}
	for s := range o.scope.outward {
		s.accrued.add(o, work) // it has this already, and must not get it again
		if o.group != nil {
			s.ownShared = s.ownShared.plus(work)
		}
	}
}

// accrue gives a scope its part of what the totals have grown by. Call it before the scope changes its state.
func (l *Ledger) accrue(s *Scope) {
	if !s.paused && !s.warming {
		s.runShared = s.runShared.plus(l.totals.shared.minus(s.accrued.shared))
		if s.takesNoStrays {
			s.usage.LeftOut = s.usage.LeftOut.plus(l.totals.leftOut.minus(s.accrued.leftOut))
			s.usage.LeftWorkOut = s.usage.LeftWorkOut || l.totals.leftOutCalls > s.accrued.leftOutCalls
		}
	}
	s.accrued = l.totals
}

// finishCounts ends the scope's last run, and turns its counts into the least and the most that can be its own.
func (l *Ledger) finishCounts(s *Scope) {
	s.flush()
	s.endAllocations()
	s.endRun()

	u := &s.usage
	u.Peak, u.PinnedPeak = s.onDevice.peak, s.pinned.peak
	u.WithShared = u.Counts
	if s.config.LeaksOnly {
		return
	}
	var charged, uncharged Counts
	for g, relation := range l.groupsInDoubt(s) {
		sum := &uncharged
		if relation.IsCharged() {
			sum = &charged
		}
		sum.Total = sum.Total.plus(g.tally)
		sum.Peak += g.peak
		u.SharedFinalized = u.SharedFinalized || s.wasRunning(g.lastFinalized)
	}

	// A group's tally covers its whole life, and the scope's totals cover every group. Each bounds the other.
	more := uncharged.Total.atMost(s.othersShared.Total)
	u.WithShared.Total = u.Total.plus(more)
	u.WithShared.Worst = u.Worst.plus(more.atMost(s.othersShared.Worst))
	u.WithShared.Peak = u.Peak + min(uncharged.Peak, more.Allocated.Bytes)
	u.WithShared.PinnedPeak = u.PinnedPeak + min(uncharged.Peak, more.Pinned)

	less := charged.Total.atMost(s.ownShared)
	u.Total = u.Total.minus(less)
	u.Worst = u.Worst.minus(less)
	u.Peak = max(u.Peak-min(charged.Peak, less.Allocated.Bytes), 0)
	u.PinnedPeak = max(u.PinnedPeak-min(charged.Peak, less.Pinned), 0)
}
