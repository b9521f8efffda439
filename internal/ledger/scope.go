package ledger

import (
	"slices"
	"strconv"

	"github.com/gpumem/gpumem/internal/stack"
)

// Test is what the ledger needs to know of the test that a scope is in.
type Test interface {
	ID() uintptr
	Paused() (now, ever bool)
	ParallelDepth() int
}

// Config describes a scope.
type Config struct {
	Name          string
	Test          Test // nil if it is not known
	Main          bool // it encloses all others, and gets what is none of theirs
	OwnGoroutines bool
	Streams       []uintptr
	Older         stack.Census // the goroutines that are not its own, if that is known
	LeaksOnly     bool         // nobody needs its counts
	Overlap       bool         // tell whether an unrelated scope was open
}

// Scope is a block whose allocations are charged to it. Only the ledger touches its fields.
type Scope struct {
	parent *Scope
	outer  *Scope // the next to be charged: the parent, unless that is one of a long line that needs no counts
	jump   *Scope // an ancestor, placed so that any other takes few steps to find
	depth  int32
	label  string
	picky  bool     // it takes no strays
	inner  []*Scope // open, and not paused
	*state          // nil once closed: entries can outlive a scope by far
}

// scopes is the ledger's index of open scopes.
type scopes struct {
	root            *Scope // around all others; it is open while the Main scope is
	tip             *Scope // where the line of single inner scopes from root ends; nil if that is not known
	byLabel         map[string]*Scope
	byGoroutine     map[uint64][]*Scope // innermost last
	byStream        map[uintptr][]*Scope
	pausable        []*Scope
	watchingOverlap []*Scope
	opened          uint64
	warming, paused int
}

const (
	// maxCharged bounds the scopes that need no counts and get them all the same, for their reports.
	maxCharged = 32
)

// Label is what the opening goroutine, and so those that it starts, must carry.
// It is a path, so that a goroutine which outlives its scope falls to the one around it.
func (s *Scope) Label() string { return s.label }

// outward yields the open scopes that the events of s count for.
func (s *Scope) outward(yield func(*Scope) bool) {
	for ; s != nil; s = s.outer {
		if s.state != nil && !yield(s) {
			return
		}
	}
}

// nearest returns s or the first open scope around it, or else the root.
func (s *Scope) nearest() *Scope {
	for s.state == nil && s.parent != nil {
		s = s.parent
	}
	return s
}

// Within reports whether s is outer or inside it.
func (s *Scope) Within(outer *Scope) bool {
	for s.depth > outer.depth {
		if s.jump.depth >= outer.depth {
			s = s.jump
		} else {
			s = s.parent
		}
	}
	return s == outer
}

// Open starts a scope on who's goroutine, inside the scope that the goroutine belongs to.
func (l *Ledger) Open(who stack.Who, config Config) *Scope {
	kin := who.Lineage()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.active.Add(1)
	l.clock++
	fresh := &state{config: config, goroutine: who.Goroutine, kin: kin, start: l.clock, marks: l.totals}
	if config.Main && l.root.state == nil {
		l.root.state, fresh.entries.scope = fresh, l.root
		return l.root
	}
	parent, _ := l.homeOf(&who)
	l.opened++
	s := &Scope{parent: parent, outer: parent, jump: parent, depth: parent.depth + 1, state: fresh, picky: config.OwnGoroutines || len(config.Streams) > 0}
	s.entries.scope = s
	if j := parent.jump; parent.depth-j.depth == j.depth-j.jump.depth {
		s.jump = j.jump
	}
	if parent.depth > maxCharged && parent.config.LeaksOnly {
		s.outer, parent.usage.Partial = parent.outer, true
	}
	s.label = s.outer.label + "/" + strconv.FormatUint(l.opened, 10)
	l.register(s)
	return s
}

func (l *Ledger) register(s *Scope) {
	l.watchForPause(s)
	l.attach(s)
	for _, other := range l.watchingOverlap {
		other.usage.Overlapped = other.usage.Overlapped || !s.Within(other)
	}
	if s.config.Overlap {
		others := len(l.byLabel)
		for around := s.parent.nearest(); around != l.root; around = around.parent.nearest() {
			others--
		}
		s.usage.Overlapped, l.watchingOverlap = others > 0, append(l.watchingOverlap, s)
	}
	l.byLabel[s.label] = s
	l.byGoroutine[s.goroutine] = append(l.byGoroutine[s.goroutine], s)
	for _, stream := range s.config.Streams {
		s.named = append(s.named, namedStream{handle: stream, seen: l.live[Stream][stream] != nil})
		l.byStream[stream] = append(l.byStream[stream], s)
	}
}

func (l *Ledger) unregister(s *Scope) {
	l.active.Add(-1)
	l.setWarming(s, false)
	if s == l.root {
		return
	}
	if s.paused {
		l.paused--
	}
	if !s.detached {
		l.detach(s)
	}
	if around := s.parent.nearest(); around.state != nil {
		for _, context := range s.contexts {
			around.uses(context)
		}
	}
	delete(l.byLabel, s.label)
	remove(l.byGoroutine, s.goroutine, s)
	for _, stream := range s.config.Streams {
		remove(l.byStream, stream, s)
	}
	l.pausable, l.watchingOverlap = without(l.pausable, s), without(l.watchingOverlap, s)
}

// attach puts a scope among the inner ones of the open scope around it.
func (l *Ledger) attach(s *Scope) {
	around := s.parent.nearest()
	s.slot, around.inner = len(around.inner), append(around.inner, s)
	if l.rivals = nil; l.tip == around && len(around.inner) == 1 && len(s.inner) == 0 {
		l.tip = s
	} else {
		l.tip = nil
	}
}

func (l *Ledger) detach(s *Scope) {
	around := s.parent.nearest()
	last := around.inner[len(around.inner)-1]
	around.inner[s.slot], last.slot = last, s.slot
	around.inner = slices.Delete(around.inner, len(around.inner)-1, len(around.inner))
	if l.rivals = nil; l.tip == s && len(s.inner) == 0 {
		l.tip = around
	} else {
		l.tip = nil
	}
}

// without searches from the end, where the scope that closes nearly always is.
func without(list []*Scope, s *Scope) []*Scope {
	for i, other := range slices.Backward(list) {
		if other == s {
			return slices.Delete(list, i, i+1)
		}
	}
	return list
}

func remove[K comparable](index map[K][]*Scope, key K, s *Scope) {
	if index[key] = without(index[key], s); len(index[key]) == 0 {
		delete(index, key)
	}
}

// WarmUp starts or ends the part of a scope that is recorded but not charged.
func (l *Ledger) WarmUp(s *Scope, on bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.setWarming(s, on)
}

func (l *Ledger) setWarming(s *Scope, on bool) {
	l.accrue(s)
	if s.warming {
		l.warming--
	}
	if s.warming = on; on {
		l.warming++
	}
}

// NextRun starts a measured run.
func (l *Ledger) NextRun(s *Scope) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accrue(s)
	s.endRun()
	s.usage.Runs++
	s.record(event{run: s.usage.Runs}, false)
}

// ScopeOf returns the innermost open scope of a goroutine, or else the root.
func (l *Ledger) ScopeOf(who stack.Who) *Scope {
	l.mu.Lock()
	defer l.mu.Unlock()
	s, _ := l.homeOf(&who)
	return s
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
		if outer.state != nil && !outer.warming {
			around = append(around, outer)
		}
	}
	return around
}
