package ledger

import (
	"slices"

	"github.com/gpumem/gpumem/internal/stack"
)

// Work that may be any of several tests' is counted once, in a group, however many scopes are
// open. Each scope works out at its end which groups bear on it.

type groupID struct {
	goroutine uint64
	handle    uint64  // or else the stream or context that it was on, by its entry's seq
	stream    uintptr // or else the stream that several scopes name
	scope     *Scope  // charged
	home      *Scope  // that started the goroutine or made the handle; the root for none
	domain    *Scope  // surely holds the test that it was for
}

// strayGroup is the work of one goroutine that several tests may have asked for.
type strayGroup struct {
	groupID
	kin, test *stack.Kin // the goroutine, and the test that it descends from
	// A goroutine that is written inside a test function, or that has ended, is no shared worker.
	private   bool
	lasting   bool // it outlived a wait for its end
	finalized uint64

	tally      Tally
	live, peak int64
	last       uint64
	link       link[strayGroup]
}

// strayEntry is the place of an entry in the list of those that may be any of several tests'.
type strayEntry struct {
	entry      *entry
	group      *strayGroup
	rivals     []string
	mayBeCache bool // some scope was warming up
	link       link[strayEntry]
}

type link[T any] struct{ newer, older *T }

// totals only grow, so a scope's share is the difference between two readings.
type totals struct{ grouped, loose Tally }

type strays struct {
	groups      map[groupID]*strayGroup
	newestGroup *strayGroup // by their last event
	newestEntry *strayEntry
	spareEntry  *strayEntry
	totals      totals
	rivals      []string // the names of some running scopes; nil if those have changed
}

const (
	// maxGroups is the number past which new goroutines share groups that stay in doubt.
	maxGroups = 1 << 14
	maxRivals = 12
)

func (l *Ledger) groupFor(id groupID, who *stack.Who) *strayGroup {
	g := l.groups[id]
	if g == nil && len(l.groups) >= maxGroups {
		id, who = groupID{scope: id.domain, home: l.root, domain: id.domain}, nil
		g = l.groups[id]
	}
	if g == nil {
		g = &strayGroup{groupID: id}
		if l.groups[id] = g; who != nil && id.handle == 0 {
			g.kin = who.Lineage()
			for g.test = g.kin; g.test != nil && !g.test.Test; {
				g.test = g.test.Parent
			}
			g.private = who.Inline && g.hasHome()
		}
	}
	l.unlinkGroup(g)
	if g.last, g.link.older = l.clock+1, l.newestGroup; l.newestGroup != nil {
		l.newestGroup.link.newer = g
	}
	l.newestGroup = g
	return g
}

func (l *Ledger) unlinkGroup(g *strayGroup) {
	if g.link.older != nil {
		g.link.older.link.newer = g.link.newer
	}
	if g.link.newer != nil {
		g.link.newer.link.older = g.link.older
	} else if l.newestGroup == g {
		l.newestGroup = g.link.older
	}
	g.link = link[strayGroup]{}
}

func (g *strayGroup) hasHome() bool { return g.home.depth > 0 || g.test != nil }

// mayBe reports whether the work may be for s, which it is not charged to.
func (g *strayGroup) mayBe(s *Scope) bool {
	switch {
	case g.stream != 0:
		return s.name(g.stream) != nil
	case s.picky:
		return false
	case !g.private:
		return s.Within(g.domain)
	case g.home.depth > 0:
		return s.Within(g.home)
	}
	return s.kin == nil || s.kin.Within(g.test)
}

// mayBeAnothers reports whether work that is charged to s may be for a test outside it.
func (g *strayGroup) mayBeAnothers(s *Scope) bool {
	return !g.private && !g.domain.Within(s) && !g.home.picky
}

// groupsOf yields the groups that leave s in doubt, and whether each is charged to it.
func (l *Ledger) groupsOf(s *Scope) func(func(*strayGroup, bool) bool) {
	return func(yield func(*strayGroup, bool) bool) {
		for g := l.newestGroup; g != nil && g.last > s.start; g = g.link.older {
			own := g.scope.Within(s)
			if (own && g.mayBeAnothers(s) || !own && g.mayBe(s)) && !yield(g, own) {
				return
			}
		}
	}
}

func (g *strayGroup) mayEnd() bool { return !g.private && g.kin != nil && g.hasHome() }

// MayEnd reports whether s is in doubt over a goroutine whose end would settle
// that, and whether it is over one that has not been waited for.
func (l *Ledger) MayEnd(s *Scope) (some, fresh bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for g := range l.groupsOf(s) {
		if g.mayEnd() && (!s.config.LeaksOnly || g.live > 0) {
			if some = true; !g.lasting {
				return true, true
			}
		}
	}
	return some, false
}

// NoteEnded takes a census, which may give nil, and settles the groups whose goroutine has ended, along
// with those between it and its test: a server's handlers end, and work for anyone. last marks the rest as waited for.
func (l *Ledger) NoteEnded(census func() stack.Census, last bool) {
	l.mu.Lock()
	before := l.clock
	l.mu.Unlock()
	alive := census()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, g := range l.groups {
		if alive == nil && !last {
			return
		}
		if g.lasting = g.lasting || last; alive == nil || !g.mayEnd() || g.last > before {
			continue
		}
		k := g.kin
		for k != nil && !k.Test && !alive[k.ID] {
			k = k.Parent
		}
		if k == nil || k.Test || k != g.kin && len(l.byGoroutine[k.ID]) > 0 {
			l.settleGroup(g)
		}
	}
}

func (l *Ledger) settleGroup(g *strayGroup) {
	g.private = true
	l.frees++
	if g.home != l.root && len(g.home.inner) == 0 && g.scope == g.home {
		l.unlinkGroup(g)
		delete(l.groups, g.groupID)
	}
}

// handleEnded settles the work on a stream or context that its maker has ended: others did not rely on it.
func (l *Ledger) handleEnded(e *entry) {
	for g := l.newestGroup; g != nil && g.last > e.seq; {
		older := g.link.older
		if g.handle == e.seq {
			l.settleGroup(g)
		}
		g = older
	}
}

// tallyStray adds an event to the totals. It has been charged to o.scope.
func (l *Ledger) tallyStray(o ownership, t Tally) {
	if o.loose {
		l.totals.loose = l.totals.loose.plus(t)
	}
	if o.group != nil {
		l.totals.grouped, o.group.tally = l.totals.grouped.plus(t), o.group.tally.plus(t)
	}
	for s := range o.scope.outward {
		if o.loose {
			s.marks.loose = s.marks.loose.plus(t)
		}
		if o.group != nil {
			s.marks.grouped, s.ownGrouped = s.marks.grouped.plus(t), s.ownGrouped.plus(t)
		}
	}
}

// accrue gives a scope its share of the totals since it last had one.
func (l *Ledger) accrue(s *Scope) {
	if !s.paused && !s.warming {
		s.runGrouped = s.runGrouped.plus(l.totals.grouped.minus(s.marks.grouped))
		if s.picky {
			s.usage.LeftOut = s.usage.LeftOut.plus(l.totals.loose.minus(s.marks.loose))
		}
	}
	s.marks = l.totals
}

// bound turns a scope's counts into the least and the most that can be its own.
func (l *Ledger) bound(s *Scope) {
	u := &s.usage
	var own, others Counts
	for g, isOwn := range l.groupsOf(s) {
		if s.config.LeaksOnly {
			break
		}
		sum := &others
		if isOwn {
			sum = &own
		}
		sum.Total, sum.Peak = sum.Total.plus(g.tally), sum.Peak+g.peak
		u.DoubtedFinalized = u.DoubtedFinalized || s.wasRunning(g.finalized)
	}
	// A group's tally is for its whole life, and the totals are for every group.
	less, more := own.Total.atMost(s.ownGrouped), others.Total.atMost(s.grouped.Total)
	u.WithDoubted = Counts{u.Total.plus(more), u.Worst.plus(more.atMost(s.grouped.Worst)), u.Peak + min(others.Peak, more.Allocated.Bytes)}
	u.Counts = Counts{u.Total.minus(less), u.Worst.minus(less), max(u.Peak-min(own.Peak, less.Allocated.Bytes), 0)}
}

func (l *Ledger) addStray(e *entry, g *strayGroup) {
	s := l.spareEntry
	if s == nil {
		s = new(strayEntry)
	}
	if l.spareEntry = s.link.older; l.rivals == nil {
		l.rivals = l.root.appendLeaves(nil)
		slices.Sort(l.rivals)
	}
	*s = strayEntry{entry: e, group: g, rivals: l.rivals, mayBeCache: l.warming > 0, link: link[strayEntry]{older: l.newestEntry}}
	if l.newestEntry != nil {
		l.newestEntry.link.newer = s
	}
	e.stray, l.newestEntry = s, s
	g.live += e.units()
	g.peak = max(g.peak, g.live)
}

func (l *Ledger) dropStray(e *entry) {
	s := e.stray
	if s.link.older != nil {
		s.link.older.link.newer = s.link.newer
	}
	if s.link.newer != nil {
		s.link.newer.link.older = s.link.older
	} else {
		l.newestEntry = s.link.older
	}
	s.group.live -= e.units()
	*s = strayEntry{link: link[strayEntry]{older: l.spareEntry}}
	e.stray, l.spareEntry = nil, s
}

func (s *Scope) appendLeaves(names []string) []string {
	if len(s.inner) == 0 && s.state != nil {
		return append(names, s.config.Name)
	}
	for i := 0; i < len(s.inner) && len(names) < maxRivals; i++ {
		names = s.inner[i].appendLeaves(names)
	}
	return names
}
