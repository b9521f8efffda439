package ledger

import (
	"slices"
	"strconv"

	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/stack"
)

// Test is what the ledger needs to know of the test that a scope is in. See goruntime.Test.
type Test interface {
	ID() uintptr
	PhaseAt(time int64) goruntime.Phase
	ParallelDepth() int
}

// Config describes a scope.
type Config struct {
	Name          string
	Test          Test // nil if it is not known
	Main          bool // it encloses all others, and gets what is none of theirs
	WholeTest     bool // it is the command's, around a top-level test; the ledger must Record
	OwnGoroutines bool
	Streams       []uintptr
	Older         goruntime.Census // the goroutines that are not its own, if that is known
	SomeOlder     goruntime.Census // some of them, for when Older is nil
	LeaksOnly     bool             // nobody needs its counts
	Overlap       bool             // tell whether an unrelated scope was running
	ManyRuns      bool             // it will have enough measured runs to show growth
	LimitsPinned  bool             // tell whether a library's pool may hide some of its pinned peak
}

// scopes is the ledger's index of open scopes. The root is in none of its maps.
type scopes struct {
	root        *Scope
	chainEnd    *Scope // root.endOfChain(), or nil if that has to be worked out again
	byLabel     map[string]*Scope
	byGoroutine map[uint64][]*Scope  // by who opened them, innermost last
	byStream    map[uintptr][]*Scope // by the live streams that they name
	knownHomes  knownHomes

	pausable        []*Scope
	watchingOverlap []*Scope
	everOpened      uint64
	warming         int // how many of them are warming up,
	detached        int // are detached,
	takingNoStrays  int // and take no strays
	withManyRuns    []*Scope
	limitingPinned  []*Scope
}

func newScopes() scopes {
	root := &Scope{label: "0"}
	root.jump = root
	return scopes{
		root:        root,
		byLabel:     map[string]*Scope{},
		byGoroutine: map[uint64][]*Scope{},
		byStream:    map[uintptr][]*Scope{},
	}
}

// maxCharged is the depth past which a scope that needs no counts stops getting those of the scopes inside it.
// Up to there it gets them for its report. Without the bound, deep nesting would take quadratic time.
const maxCharged = 32

// Open starts a scope on who's goroutine, inside that goroutine's home.
func (l *Ledger) Open(who stack.Who, config Config) *Scope {
	who.FindLineage()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.openScopes.Add(1)
	l.noteCaller(who.Goroutine)
	l.clock++
	fresh := &state{config: config, goroutine: who.Goroutine, accrued: l.totals}
	life := life{lineage: who.Lineage, start: l.clock}
	if config.Main && !l.root.isOpen() {
		l.root.state, l.root.life = fresh, life
		l.root.entries.scope = l.root
		return l.root
	}

	parent := l.homeOf(&who).scope
	s := &Scope{
		parent: parent, next: parent, jump: parent.jumpForChild(), depth: parent.depth + 1,
		takesNoStrays: config.OwnGoroutines || len(config.Streams) > 0, state: fresh, life: life,
	}
	s.insideManyRuns = parent.isOpen() && (parent.config.ManyRuns || parent.insideManyRuns)
	s.entries.scope = s
	if parent.depth > maxCharged && parent.config.LeaksOnly {
		s.next = parent.next
		parent.usage.Partial = true
	}
	l.everOpened++
	s.label = s.next.label + "/" + strconv.FormatUint(l.everOpened, 10)
	l.noteWholeTest(s)
	l.register(s)
	return s
}

func (l *Ledger) register(s *Scope) {
	l.noteOverlaps(s)
	l.watchForPause(s)
	l.attach(s)
	if s.takesNoStrays {
		l.takingNoStrays++
	}
	if s.config.ManyRuns {
		l.withManyRuns = append(l.withManyRuns, s)
	}
	if s.config.LimitsPinned {
		l.limitingPinned = append(l.limitingPinned, s)
	}
	clear(l.knownHomes[:])
	l.byLabel[s.label] = s
	l.byGoroutine[s.goroutine] = append(l.byGoroutine[s.goroutine], s)
	for _, stream := range s.config.Streams {
		s.named = append(s.named, namedStream{handle: stream, seen: l.find(Stream, stream) != nil})
		l.byStream[stream] = append(l.byStream[stream], s)
	}
}

// noteOverlaps tells a new scope and the open ones of each other, if they are unrelated and want to know.
// A test that is paused does no work, so it overlaps nothing until it goes on.
func (l *Ledger) noteOverlaps(s *Scope) {
	l.overlapOthers(s)
	if !s.config.Overlap {
		return
	}
	l.notePauses(goruntime.Now)
	running := l.root.endOfChain()
	s.usage.Overlapped = len(running.inner) > 0 || !s.Within(running)
	l.watchingOverlap = append(l.watchingOverlap, s)
}

// overlapOthers is for a scope that starts to run, or goes on.
func (l *Ledger) overlapOthers(s *Scope) {
	for _, other := range l.watchingOverlap {
		related := s.Within(other) || other.Within(s)
		other.usage.Overlapped = other.usage.Overlapped || !related
	}
}

// unregister closes a scope, and returns the state that it had.
func (l *Ledger) unregister(s *Scope) (closed *state) {
	l.openScopes.Add(-1)
	l.setWarming(s, false)
	closed = s.state
	s.end = l.clock
	if s == l.root {
		s.state = nil
		return closed
	}
	if around := s.around(); around.isOpen() {
		for _, context := range s.contexts {
			around.useContext(context)
		}
	}
	if s.takesNoStrays {
		l.takingNoStrays--
	}
	if s.config.ManyRuns {
		l.withManyRuns = without(l.withManyRuns, s)
	}
	if s.config.LimitsPinned {
		l.limitingPinned = without(l.limitingPinned, s)
	}
	clear(l.knownHomes[:])
	delete(l.byLabel, s.label)
	removeFrom(l.byGoroutine, s.goroutine, s)
	for _, stream := range s.config.Streams {
		removeFrom(l.byStream, stream, s)
	}
	l.pausable = without(l.pausable, s)
	l.watchingOverlap = without(l.watchingOverlap, s)
	if len(l.byLabel) == 0 {
		l.forgetGroups()
	}

	if s.detached {
		l.detached--
	} else {
		l.detach(s)
	}
	orphans := s.inner
	s.state, s.inner = nil, nil
	for _, orphan := range orphans {
		l.attach(orphan)
	}
	return closed
}

// streamEnded ends the claims on a stream, whose handle the driver may give to another.
func (l *Ledger) streamEnded(handle uintptr) {
	l.clock++
	for _, s := range l.byStream[handle] {
		*s.namedStream(handle) = namedStream{handle: handle, ended: l.clock, seen: true}
	}
	delete(l.byStream, handle)
}

// WarmUp starts or ends the part of a scope that is recorded but in no figure.
func (l *Ledger) WarmUp(s *Scope, on bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.setWarming(s, on)
}

func (l *Ledger) setWarming(s *Scope, on bool) {
	l.accrue(s)
	switch {
	case on && !s.warming:
		l.warming++
	case !on && s.warming:
		l.warming--
	}
	s.warming = on
}

// ScopeOf returns a goroutine's home: its innermost open scope, or else the root.
func (l *Ledger) ScopeOf(who stack.Who) *Scope {
	who.FindLineage()
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.homeOf(&who).scope
}

// Contexts returns the contexts that the scope has used.
func (l *Ledger) Contexts(s *Scope) []uintptr {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(s.contexts)
}

// Around returns the open scopes around s that are not warming up.
func (l *Ledger) Around(s *Scope) (around []*Scope) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for outer := s.parent; outer != nil; outer = outer.parent {
		if outer.isOpen() && !outer.warming {
			around = append(around, outer)
		}
	}
	return around
}
