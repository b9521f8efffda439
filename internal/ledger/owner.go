package ledger

import (
	"slices"
	"strings"

	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/stack"
)

// This file applies the rules of docs/how-it-works.md, "Whose allocation".

// Relation is what a call is to a scope.
type Relation uint8

// From the furthest to the closest.
const (
	Anothers  Relation = iota // it is surely not the scope's
	Maybe                     // it is not charged to the scope, but may be for it
	OwnShared                 // it is charged to the scope, but may be for a test outside it
	Own                       // it is surely the scope's
)

// IsCharged reports whether the call is charged to the scope.
func (r Relation) IsCharged() bool { return r >= OwnShared }

// Whose returns what a call is to a scope. inBudgets says whether it would count for the scope's budgets if it
// were its own: a warm-up's work does not, nor does work off the streams that the scope names.
func (l *Ledger) Whose(s *Scope, c *Call) (r Relation, inBudgets bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	o := l.owner(c)
	if !s.isOpen() {
		return Anothers, false
	}
	inWarmup := s.warming
	for inner := range o.scope.outward {
		if !inner.Within(s) {
			break
		}
		inWarmup = inWarmup || inner.warming
	}
	return o.relationTo(s), !inWarmup && s.countsStream(c.Stream, l.clock)
}

// ownership is whose a call is, for all scopes at once.
type ownership struct {
	scope        *Scope // it is charged to this scope and those around it
	group        *group // set if it may be for another scope or test
	stray        bool   // scope is not the goroutine's home
	mayBeLeftOut bool   // some scope that takes no strays may have asked for it
}

func (o ownership) relationTo(s *Scope) Relation {
	charged := o.scope.Within(s)
	switch {
	case charged && o.group != nil && o.group.mayBeAnothers(s):
		return OwnShared
	case charged:
		return Own
	case o.group != nil && o.group.mayBe(s):
		return Maybe
	}
	return Anothers
}

// owner says whose a call is. A few of the rules need the caller's lineage, and finding that can stop the world, so
// then it lets go of the lock meanwhile. Call it first after taking the lock, and rely on nothing read before it.
func (l *Ledger) owner(c *Call) ownership {
	o, decided := l.decide(c)
	if !decided {
		l.findLineageUnlocked(c)
		o, _ = l.decide(c)
	}
	return o
}

func (l *Ledger) findLineageUnlocked(c *Call) {
	l.mu.Unlock()
	defer l.mu.Lock()
	c.FindLineage()
}

// decide applies the rules in their order. It leaves undecided only a call that lacks its lineage.
func (l *Ledger) decide(c *Call) (o ownership, decided bool) {
	stream := l.moveToStream(c)
	if len(l.byLabel) == 0 {
		return ownership{scope: l.root}, true
	}
	l.noteCaller(c.Goroutine)
	home := l.homeOf(&c.Who)
	if home.scope == nil {
		return o, false
	}
	if c.Stream != 0 && len(l.byStream) > 0 {
		if o, named := l.ownerByStream(c.Stream, home); named {
			return o, true
		}
	}
	if home.sure {
		return ownership{scope: home.scope}, true
	}
	return l.ownerOfWorker(c, home.scope, stream)
}

// moveToStream gives a call its stream's context, which need not be the current one.
// It returns the stream's entry, or nil.
func (l *Ledger) moveToStream(c *Call) *entry {
	if c.Stream == 0 {
		return nil
	}
	stream := l.find(Stream, c.Stream)
	if stream != nil && stream.context != 0 {
		c.Context = stream.context
		if !c.Placed {
			c.Device = int(stream.device)
		}
	}
	return stream
}

// callers lets a scope tell whether any other goroutine called while it was open.
type callers struct {
	lastCaller    uint64
	callerChanged uint64 // by the ledger's clock
}

// noteCaller comes just before the clock moves.
func (l *Ledger) noteCaller(goroutine uint64) {
	if goroutine != l.lastCaller {
		l.lastCaller, l.callerChanged = goroutine, l.clock+1
	}
}

// home is the scope that a goroutine opened, was started in, or works for.
type home struct {
	scope *Scope // the root for none, and nil if only its lineage can tell
	sure  bool   // all its work is that scope's; otherwise it may be a worker that others use too
}

// knownHome is a goroutine's home as the goroutine or its label tells it. It holds until a scope opens or closes.
type knownHome struct {
	goroutine uint64
	label     string
	scope     *Scope
	opened    bool // by this goroutine
}

// knownHomes spares most calls their lookups in the ledger's maps. A goroutine's place in it goes by its id.
type knownHomes [32]knownHome

func (l *Ledger) homeOf(who *stack.Who) home {
	sure := who.Explicit || who.Root == goruntime.TestRoot
	known := &l.knownHomes[who.Goroutine%uint64(len(l.knownHomes))]
	if known.scope != nil && known.goroutine == who.Goroutine && known.label == who.Label {
		return home{known.scope, sure || known.opened}
	}
	if opened := l.byGoroutine[who.Goroutine]; len(opened) > 0 {
		*known = knownHome{who.Goroutine, who.Label, opened[len(opened)-1], true}
		return home{known.scope, true}
	}
	if s := l.scopeOfLabel(who.Label); s != nil {
		*known = knownHome{who.Goroutine, who.Label, s, false}
		return home{s, sure}
	}
	switch {
	case who.Explicit, len(l.byLabel) == 0:
		return home{l.root, sure}
	case who.LacksLineage():
		return home{}
	}
	return home{l.scopeOfLineage(who.Lineage, sure), sure}
}

// scopeOfLabel returns the open scope that has this label, or else the nearest around it, or nil.
func (l *Ledger) scopeOfLabel(label string) *Scope {
	for label != "" {
		if s := l.byLabel[label]; s != nil {
			return s
		}
		label = label[:max(0, strings.LastIndexByte(label, '/'))]
	}
	return nil
}

// scopeOfLineage finds the home of a goroutine whose label pprof.Do may have dropped. That is a scope which an
// ancestor opened, if the ancestor's child is a subtest, or is known to have started after the scope opened.
// A scope that cannot tell when it started is told so.
func (l *Ledger) scopeOfLineage(lineage *goruntime.Lineage, isTest bool) *Scope {
	for child := lineage; child != nil && child.Parent != nil; child = child.Parent {
		for _, s := range slices.Backward(l.byGoroutine[child.Parent.ID]) {
			isSubtest := isTest && child.IsTest
			isYounger := s.config.Older != nil && !s.config.Older[child.ID]
			if isSubtest || isYounger {
				return s
			}
			if s.config.Older == nil && !s.config.SomeOlder[child.ID] {
				s.usage.AgeUnknown = true
			}
		}
	}
	return l.root
}

// ownerByStream gives the work on a stream to the scope that names it, if any does.
func (l *Ledger) ownerByStream(stream uintptr, home home) (o ownership, named bool) {
	namers := l.byStream[stream]
	if len(namers) == 0 {
		return o, false
	}
	for _, s := range namers {
		s.namedStream(stream).seen = true
	}
	if home.sure && slices.ContainsFunc(namers, home.scope.Within) {
		return o, false // it counts for that namer anyway
	}
	deepest := slices.MaxFunc(namers, func(a, b *Scope) int { return int(a.depth - b.depth) })
	nested := !slices.ContainsFunc(namers, func(s *Scope) bool { return !deepest.Within(s) })
	switch {
	case nested && home.scope.Within(deepest):
		return ownership{scope: home.scope}, true
	case nested:
		return ownership{scope: deepest}, true
	}
	// Unrelated scopes name the same stream, so its work is shared among them.
	common := deepest
	for slices.ContainsFunc(namers, func(s *Scope) bool { return !s.Within(common) }) {
		common = common.around()
	}
	g := l.groupFor(groupID{stream: stream, scope: common, home: l.root, enclosing: common}, nil)
	return ownership{scope: common, stray: true, group: g}, true
}

// ownerOfWorker is for a goroutine or native thread that may work for any test.
func (l *Ledger) ownerOfWorker(c *Call, home *Scope, stream *entry) (o ownership, decided bool) {
	l.notePauses(c.Time)
	private := c.InTestLiteral && home != l.root
	if l.runsAlone(home) { // as is usual, and then the rest of this function would come to the same
		return ownership{scope: home, mayBeLeftOut: l.takingNoStrays > 0 && !private}, true
	}
	id := groupID{goroutine: c.Goroutine, home: home}
	if handle := l.tellingHandle(home, private, stream, l.find(Context, c.Context)); handle != nil {
		id = groupID{handle: handle.seq, home: handle.origin.nearest()}
		private = false
	}

	allRunning := l.innermost(l.root)
	innermost := allRunning
	if !allRunning.Within(id.home) {
		innermost = l.innermost(id.home)
	}
	id.scope = innermost
	for id.scope != id.home && id.scope.takesNoStrays {
		id.scope = id.scope.around()
	}
	id.enclosing = innermost
	if !private && innermost != allRunning {
		id.enclosing = allRunning.relatedTo(id.home)
	}

	o = ownership{scope: id.scope, stray: id.scope != home}
	o.mayBeLeftOut = l.takingNoStrays > 0 && (!private || len(home.inner) > 0)
	if len(innermost.inner) == 0 && id.enclosing == innermost {
		return o, true // only one scope can have asked for it
	}
	if id.handle == 0 && l.groups[id] == nil && c.LacksLineage() {
		return o, false
	}
	o.group = l.groupFor(id, &c.Who)
	return o, true
}

// runsAlone reports whether all open scopes are s or around it, and no other test may be running.
func (l *Ledger) runsAlone(s *Scope) bool {
	return l.chainEnd == s && len(s.inner) == 0 && l.detached == 0 && s.parallelDepth() == 0
}

// tellingHandle returns the first of a call's handles whose maker says more about the work than its goroutine's home:
// a scope inside that home or, unless the goroutine is private to its test, an unrelated one. It may return nil.
func (l *Ledger) tellingHandle(home *Scope, private bool, handles ...*entry) *entry {
	for _, handle := range handles {
		if handle == nil {
			continue
		}
		maker := handle.origin.nearest()
		if maker == l.root || home.Within(maker) {
			continue
		}
		if maker.Within(home) || !private {
			return handle
		}
	}
	return nil
}

// innermost returns the deepest scope that holds everything which is running inside from.
func (l *Ledger) innermost(from *Scope) *Scope {
	if l.chainEnd == nil {
		l.chainEnd = l.root.endOfChain()
	}
	s := l.chainEnd
	if !s.Within(from) {
		s = from.endOfChain()
	}
	// A parallel test may have neighbours that have no check, and so no scope.
	for s != from && s.parallelDepth() > from.parallelDepth() {
		s = s.around()
	}
	return s
}

// relatedTo returns s or the first scope around it that is either around home or inside it.
func (s *Scope) relatedTo(home *Scope) *Scope {
	for !home.Within(s) && !s.Within(home) {
		s = s.around()
	}
	return s
}
