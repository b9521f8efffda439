package ledger

import (
	"maps"

	"github.com/gpumem/gpumem/internal/stack"
)

// maxDoubted is the number of others' entries past which a scope is in doubt whatever its limit.
const maxDoubted = 64

// entriesOf yields what s and the open scopes inside it have yet to judge.
func (s *Scope) entriesOf(yield func(*entry) bool) {
	for holders := []*Scope{s}; len(holders) > 0; holders = holders[1:] {
		holders = append(holders, holders[0].inner...)
		for e := range holders[0].entries.all {
			if !yield(e) {
				return
			}
		}
	}
}

// othersEntries yields the entries that are not charged to s and may be its own.
func (l *Ledger) othersEntries(s *Scope) func(func(*entry) bool) {
	return func(yield func(*entry) bool) {
		for stray := l.newestEntry; stray != nil && stray.entry.seq > s.start; stray = stray.link.older {
			if e := stray.entry; s.wasRunning(e.seq) && !e.origin.Within(s) && stray.group.mayBe(s) && !yield(e) {
				return
			}
		}
	}
}

func (e *entry) doubtedFor(s *Scope) bool {
	return e.stray != nil && (e.stray.group.mayBeAnothers(s) || e.stray.mayBeCache && !e.stray.group.private && e.isStray)
}

// Left reports whether reclaim could still free something that may be the
// scope's, and gives a number that moves whenever something is freed.
func (l *Ledger) Left(s *Scope) (left bool, progress uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for e := range s.entriesOf {
		if !e.torn && !e.noted() && (s.warming || !e.keptFor(s)) {
			return true, s.settled
		}
	}
	for e := range l.othersEntries(s) {
		if !e.torn {
			return true, l.frees
		}
	}
	return false, s.settled
}

type sorted struct {
	survivors, kept, doubted, noted grouper
	more                            bool
}

// sort divides what a scope has to judge. If settle is not nil, it is told of each entry of the
// scope's own and whether this scope has the last word on it, and warm-up's offsets are spent for good.
func (l *Ledger) sort(s *Scope, settle func(e *entry, final bool)) (all sorted) {
	credits := maps.Clone(s.credits)
	for e := range s.entriesOf {
		offset := e.offset
		if len(credits) > 0 && !e.keptFor(s) && !e.torn && !e.noted() {
			spent := min(credits[e.site.Line()], e.units()-offset)
			offset, credits[e.site.Line()] = offset+spent, credits[e.site.Line()]-spent
		}
		final := false
		switch kept := e.keptFor(s) || offset == e.units(); {
		case e.torn && (kept || e.noted()):
		case e.noted():
			all.noted.add(groupKey{site: e.site, device: e.device, kind: e.kind, use: e.use, warm: kept}, e, e.size)
			final = true
		case kept:
			all.kept.add(groupKey{site: e.site, device: e.device, kind: e.kind}, e, e.size)
		case e.doubtedFor(s):
			all.doubted.add(l.groupOf(e), e, e.size-offset)
		default:
			all.survivors.add(l.groupOf(e), e, e.size-offset)
			final = true
		}
		if settle != nil {
			e.offset = offset
			settle(e, final)
		}
	}
	count := 0
	for e := range l.othersEntries(s) {
		if count++; count > maxDoubted {
			all.more = true
			break
		}
		all.doubted.add(l.groupOf(e), e, e.size)
	}
	return all
}

func (all sorted) alive() Alive {
	return Alive{all.survivors.holdings(), all.kept.holdings(), all.doubted.holdings(), all.noted.holdings(), all.more}
}

// Peek returns the counts and the entries that a scope would have if it closed now.
func (l *Ledger) Peek(s *Scope) *Usage {
	l.mu.Lock()
	all := l.sort(s, nil)
	l.accrue(s)
	s.flush()
	open := *s.state
	s.finish()
	l.bound(s)
	u := &Usage{Counts: s.usage.Counts, WithDoubted: s.usage.WithDoubted}
	*s.state = open
	l.mu.Unlock()
	u.Alive = all.alive()
	return u
}

// Close ends a scope. If its survivors are judged nobody judges them again;
// otherwise they pass to the scope around it, as do those in doubt.
func (l *Ledger) Close(s *Scope, judged bool) *Usage {
	l.mu.Lock()
	l.notePauses()
	outer := s
	if s.parent != nil {
		outer = s.parent.nearest()
	}
	passOn := outer != s && outer.state != nil
	all := l.sort(s, func(e *entry, final bool) {
		if !judged && e.list.scope != s {
			return // its own scope, which is still open, will judge it
		}
		if e.unlist(); passOn && (!judged || !final) {
			outer.hold(e)
		}
	})
	if passOn && !judged {
		outer.usage.Misuses = append(outer.usage.Misuses, s.usage.Misuses...)
	}
	l.accrue(s)
	s.finish()
	l.bound(s)
	s.usage.Pools = l.poolStates(s)
	l.unregister(s)
	closed, inner := s.state, s.inner
	if s.state = nil; s != l.root {
		s.inner = nil
		for _, orphan := range inner {
			l.attach(orphan)
		}
	}
	if len(l.byLabel) == 0 && len(l.groups) > 0 {
		l.groups, l.newestGroup = map[groupID]*strayGroup{}, nil
	}
	l.mu.Unlock()

	u := closed.result()
	u.Alive = all.alive()
	return u
}

func (s *Scope) hold(e *entry) {
	e.run = int32(s.usage.Runs)
	s.entries.add(e)
}

// collected is an entry that was freed while a scope collected garbage.
type collected struct {
	holder *Scope
	site   *stack.Site
	size   int64
	warm   int32
}

// Collecting says that a garbage collection for the scope begins.
func (l *Ledger) Collecting(s *Scope) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.state != nil && !s.collecting {
		s.collecting = true
		l.collecting++
	}
}

// Collected ends that. If any finalizer ran, the frees meanwhile count as their doing: one may have passed its work on.
func (l *Ledger) Collected(s *Scope, finalizersRan bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.state == nil || !s.collecting {
		return
	}
	for _, c := range s.collected {
		if finalizersRan {
			c.count()
		}
	}
	s.collecting, s.collected = false, nil
	l.collecting--
}

func (c collected) count() {
	for s := range c.holder.outward {
		if s.depth > c.warm {
			s.site(c.site).Finalized.add(c.size)
		}
	}
}

// credit tells the scopes that have yet to judge an entry how it ended.
func (l *Ledger) credit(e *entry, finalized bool) {
	if e.stray != nil && (finalized || l.collecting > 0) {
		e.stray.group.finalized = max(e.stray.group.finalized, e.seq)
	}
	if e.list == nil || e.noted() {
		return
	}
	holder := e.list.scope
	var collector *Scope
	for s := range holder.outward {
		if s.settled++; s.collecting && collector == nil {
			collector = s
		}
	}
	switch c := (collected{holder, e.site, e.size, e.warm}); {
	case e.keptFor(holder):
		if holder.warming {
			break
		}
		// The free of a warm-up's entry offsets a survivor from the same line.
		if holder.credits == nil {
			holder.credits = map[string]int64{}
		}
		holder.credits[e.site.Line()] += e.units()
	case e.doubtedFor(holder):
	case finalized:
		c.count()
	case collector != nil:
		collector.collected = append(collector.collected, c)
	}
}
