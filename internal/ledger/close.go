package ledger

import (
	"iter"
	"maps"

	"github.com/gpumem/gpumem/internal/goruntime"
)

// maxShared is the most entries that a scope lists although they are not charged to it.
const maxShared = 64

// unjudged yields what s and the open scopes inside it have yet to judge.
func (s *Scope) unjudged(yield func(*entry) bool) {
	for holders := []*Scope{s}; len(holders) > 0; holders = holders[1:] {
		holders = append(holders, holders[0].inner...)
		for e := range holders[0].entries.all {
			if !yield(e) {
				return
			}
		}
	}
}

// mayAlsoOwn reports whether a shared entry that is not charged to an open scope may be for it.
func (s *Scope) mayAlsoOwn(e *entry) bool {
	return s.wasRunning(e.seq) && !e.origin.Within(s) && e.shared.group.mayBe(s)
}

// maybeOwn yields the entries that are not charged to s and may be its own.
func (l *Ledger) maybeOwn(s *Scope) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for shared := l.newestShared; shared != nil && shared.entry.seq > s.start; shared = shared.older {
			e := shared.entry
			if e.isOverhead() && (!s.config.ManyRuns || s.runOf(e) == 0) {
				continue // it could matter only as growth in the measured runs
			}
			if s.mayAlsoOwn(e) && !yield(e) {
				return
			}
		}
	}
}

// Left reports whether reclaim could still free something that a measured run of the scope
// may have made, or its warm-up while that lasts. progress moves whenever something is freed.
func (l *Ledger) Left(s *Scope) (left bool, progress uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for e := range s.unjudged {
		if e.isWorthReclaiming(s) {
			return true, s.settled
		}
	}
	for e := range l.maybeOwn(s) {
		if !e.tornDown && (!e.isOverhead() || s.mayBeGrowth(e)) {
			return true, l.frees
		}
	}
	return false, s.settled
}

// survivor is an entry that a scope has yet to judge, as that scope sees it.
type survivor struct {
	*entry
	Facts
	replacing int64 // the entry's replaces, with its part of this scope's warmFrees
}

// survivors yields the unjudged entries of s. The loop's body may unlist them.
func (s *Scope) survivors(yield func(survivor) bool) {
	warmFrees := maps.Clone(s.warmFrees)
	for e := range s.unjudged {
		replacing := e.replaces
		if len(warmFrees) > 0 && !e.tornDown && !e.isWarmFor(s) {
			line := e.site.Line()
			units := min(warmFrees[line], e.units()-replacing)
			replacing += units
			warmFrees[line] -= units
		}
		facts := Facts{
			Use:              e.use,
			Warm:             e.isWarmFor(s) || replacing == e.units(),
			InnerWarmup:      e.isWarmFor(s) && s.runOf(e) > 0,
			Shared:           e.mayBeAnothers(s),
			InAnothersWarmup: e.inAnothersWarmup(),
			Outgrown:         e.outgrown,
			TornDown:         e.tornDown,
		}
		if !yield(survivor{e, facts, replacing}) {
			return
		}
	}
}

// bytes leaves out the part that only replaces what a warm-up kept, unless that is all of it.
func (v survivor) bytes() int64 {
	if v.Warm {
		return v.size
	}
	return v.size - v.replacing
}

// concernsOuter reports whether the scope around must see the entry even after s has been judged: it has a
// warm-up's leavings to show, it may hold all the tests that shared work can be for, and its runs may show growth.
func (v survivor) concernsOuter(s *Scope) bool {
	if v.isOverhead() {
		return s.insideManyRuns || v.Shared
	}
	return v.Warm || v.Shared || v.InAnothersWarmup
}

// alive adds up all that is alive and may be the scope's. more says that there is more shared work than it lists.
func (l *Ledger) alive(s *Scope) (all grouper, more bool) {
	add := func(e *entry, facts Facts, bytes int64) {
		all.add(holdingKey{facts, e.site, l.failedFreeOf(e), e.device, e.kind, e.stray}, e, bytes, s.runOf(e))
	}
	for v := range s.survivors {
		add(v.entry, v.Facts, v.bytes())
	}
	listed := 0
	for e := range l.maybeOwn(s) {
		if !e.isOverhead() {
			listed++
		}
		if listed > maxShared {
			return all, true
		}
		add(e, Facts{Use: e.use, Shared: true, Outgrown: e.outgrown, TornDown: e.tornDown}, e.size)
	}
	return all, false
}

// Peek returns the counts and the holdings that a scope would have if it closed now.
func (l *Ledger) Peek(s *Scope) *Usage {
	l.mu.Lock()
	alive, more := l.alive(s)
	l.accrue(s)
	s.flush()
	open := *s.state
	l.finishCounts(s)
	u := &Usage{Counts: s.usage.Counts, WithShared: s.usage.WithShared, MoreShared: more}
	u.Runs, u.Turnover = s.usage.Runs, s.turnover.copied()
	u.BlocksInNewSlabs = l.blocksInNewSlabs(s, &alive)
	*s.state = open
	l.mu.Unlock()

	u.Alive = alive.holdings()
	return u
}

// Close ends a scope. If its holdings are going to be judged, nobody judges them again.
// Otherwise they pass to the scope around it, as those that concern it do anyway.
func (l *Ledger) Close(s *Scope, judged bool) *Usage {
	l.mu.Lock()
	l.notePauses(goruntime.Now)
	alive, more := l.alive(s)
	s.usage.BlocksInNewSlabs = l.blocksInNewSlabs(s, &alive)
	l.closeGrants(s)
	l.passOn(s, judged)
	l.accrue(s)
	l.finishCounts(s)
	s.usage.Pools = l.poolStates(s)
	s.usage.Scope = s
	s.usage.UnseenStreams = s.unseenStreams()
	s.usage.WasPaused = s.pausedAt != 0
	s.usage.OthersCalled = l.callerChanged > s.start
	closed := l.unregister(s)
	l.mu.Unlock()

	u := closed.result()
	u.Alive, u.MoreShared = alive.holdings(), more
	return u
}

// passOn empties the list of a scope that is closing.
func (l *Ledger) passOn(s *Scope, judged bool) {
	var outer *Scope
	if s != l.root && s.around().isOpen() {
		outer = s.around()
	}
	for v := range s.survivors {
		v.replaces = v.replacing
		if !judged && v.list.scope != s {
			continue // its own scope, which is still open, will judge it
		}
		v.unlist()
		passes := !judged || v.concernsOuter(s)
		v.judged = !passes
		if passes && outer != nil {
			outer.hold(v.entry)
		} else if !passes && v.shared != nil {
			v.shared.judged = true
		}
	}
	if outer != nil && !judged {
		outer.usage.Misuses = append(outer.usage.Misuses, s.usage.Misuses...)
		outer.usage.addAll(s.usage.MisuseNotes)
	}
}

// hold makes an entry the scope's to judge.
func (s *Scope) hold(e *entry) {
	e.run = int32(s.usage.Runs)
	s.entries.add(e)
}
