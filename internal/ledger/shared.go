package ledger

import (
	"iter"
	"slices"

	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/stack"
)

// Work that may be any of several tests' is counted once, in a group, however many scopes are open.
// Each scope works out at its end which groups bear on it. By then a group may have turned out private.

// groupID is what the work of a group has in common.
type groupID struct {
	// One of these three is set.
	goroutine uint64  // that does it; 0 stands for all native threads
	handle    uint64  // the stream or context that it is on, by its entry's seq
	stream    uintptr // the stream that it is on, which unrelated scopes name

	scope     *Scope // that it is charged to
	home      *Scope // that started the goroutine or made the handle; the root for none
	enclosing *Scope // the innermost that surely holds the test which it is for
}

// group is work that several tests may have asked for.
type group struct {
	groupID
	lineage *goruntime.Lineage // of the goroutine, or nil
	test    *goruntime.Lineage // that the goroutine descends from, or nil

	// private says that it is no shared worker after all: its goroutine is written
	// inside a test function, or it or its handle has ended. It can then be for no other test.
	private bool
	awaited bool // a check has waited in vain for its goroutine to end

	tally         Tally
	live, peak    int64  // in units
	lastEvent     uint64 // by the ledger's clock
	lastFinalized uint64 // the seq of its newest entry that a finalizer freed
	newer, older  *group // by lastEvent
}

// sharedEntry is the place of an entry in the list of those that belong to a group.
type sharedEntry struct {
	entry        *entry
	group        *group
	candidates   []string // some scopes that were running
	duringWarmup bool     // some scope was warming up
	judged       bool     // it was surely one scope's after all, which has closed
	newer, older *sharedEntry
}

type sharing struct {
	groups       map[groupID]*group
	newestGroup  *group
	newestShared *sharedEntry
	spareShared  *sharedEntry // a list through older
	totals       totals
	runningNames []string // of some running scopes; nil if those have changed

	unlistedWarmFrees warmFrees // of shared entries that no scope lists
}

const (
	// maxGroups is the number past which new goroutines share groups that stay in doubt.
	maxGroups     = 1 << 14
	maxCandidates = 12
)

// groupFor returns the group of an event that is about to happen. who is needed only if id is a goroutine's.
func (l *Ledger) groupFor(id groupID, who *stack.Who) *group {
	g := l.groups[id]
	if g == nil && len(l.groups) >= maxGroups {
		id = groupID{scope: id.enclosing, home: l.root, enclosing: id.enclosing}
		g = l.groups[id]
	}
	if g == nil {
		g = &group{groupID: id}
		l.groups[id] = g
		if id.goroutine != 0 {
			g.lineage = who.Lineage
			g.test = who.Lineage.NearestTest()
			g.private = who.InTestLiteral && g.hasHome()
		}
	}
	g.lastEvent = l.clock + 1
	l.unlinkGroup(g)
	g.older = l.newestGroup
	if g.older != nil {
		g.older.newer = g
	}
	l.newestGroup = g
	return g
}

func (l *Ledger) unlinkGroup(g *group) {
	if g.older != nil {
		g.older.newer = g.newer
	}
	if g.newer != nil {
		g.newer.older = g.older
	} else if l.newestGroup == g {
		l.newestGroup = g.older
	}
	g.newer, g.older = nil, nil
}

// forgetGroups is for when no scope is left that any could bear on.
func (l *Ledger) forgetGroups() {
	if len(l.groups) > 0 {
		l.groups, l.newestGroup = map[groupID]*group{}, nil
	}
}

// hasHome reports whether the goroutine was started by a check or by a test.
func (g *group) hasHome() bool { return g.home.depth > 0 || g.test != nil }

// mayBe reports whether the work may be for s, which it is not charged to.
func (g *group) mayBe(s *Scope) bool {
	switch {
	case g.stream != 0:
		return s.namedStream(g.stream) != nil
	case s.takesNoStrays:
		return false
	case !g.private:
		return s.Within(g.enclosing)
	case g.home.depth > 0:
		return s.Within(g.home)
	}
	// It is private to a test that had no check when it started the goroutine.
	return s.lineage == nil || s.lineage.Within(g.test)
}

// mayBeAnothers reports whether work that is charged to s may be for a test outside it.
// A home that takes no strays vouches that it is not.
func (g *group) mayBeAnothers(s *Scope) bool {
	return !g.private && !g.enclosing.Within(s) && !g.home.takesNoStrays
}

// groupsInDoubt yields the groups that leave s in doubt, each with its relation to s: Maybe or OwnShared.
func (l *Ledger) groupsInDoubt(s *Scope) iter.Seq2[*group, Relation] {
	return func(yield func(*group, Relation) bool) {
		for g := l.newestGroup; g != nil && g.lastEvent > s.start; g = g.older {
			r := ownership{scope: g.scope, group: g}.relationTo(s)
			if r != Maybe && r != OwnShared {
				continue
			}
			if !yield(g, r) {
				return
			}
		}
	}
}

// sharedUnits is what an entry adds to its group's figures.
func (e *entry) sharedUnits() int64 {
	if e.isOverhead() {
		return 0
	}
	return e.units()
}

// markSharedOverhead is markShared for overhead. Whose that is matters only to a scope that looks for growth.
func (l *Ledger) markSharedOverhead(e *entry, g *group) {
	if g != nil && len(l.withManyRuns) > 0 {
		l.markShared(e, g)
	}
}

// markShared adds an entry to a group.
func (l *Ledger) markShared(e *entry, g *group) {
	shared := l.spareShared
	if shared == nil {
		shared = new(sharedEntry)
	}
	l.spareShared = shared.older
	if l.runningNames == nil {
		l.runningNames = l.root.appendRunning(nil)
		slices.Sort(l.runningNames)
	}
	*shared = sharedEntry{
		entry: e, group: g, candidates: l.runningNames, duringWarmup: l.warming > 0, older: l.newestShared,
	}
	if shared.older != nil {
		shared.older.newer = shared
	}
	l.newestShared = shared
	e.shared = shared
	g.live += e.sharedUnits()
	g.peak = max(g.peak, g.live)
}

// unmarkShared takes an entry out of its group, if it has one.
func (l *Ledger) unmarkShared(e *entry) {
	shared := e.shared
	if shared == nil {
		return
	}
	if shared.older != nil {
		shared.older.newer = shared.newer
	}
	if shared.newer != nil {
		shared.newer.older = shared.older
	} else {
		l.newestShared = shared.older
	}
	shared.group.live -= e.sharedUnits()
	e.shared = nil
	*shared = sharedEntry{older: l.spareShared}
	l.spareShared = shared
}

// appendRunning appends the names of the innermost running scopes beneath s.
func (s *Scope) appendRunning(names []string) []string {
	if len(s.inner) == 0 && s.isOpen() {
		return append(names, s.config.Name)
	}
	for _, inner := range s.inner {
		if len(names) >= maxCandidates {
			break
		}
		names = inner.appendRunning(names)
	}
	return names
}
