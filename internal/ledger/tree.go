package ledger

import (
	"slices"

	"github.com/gpumem/gpumem/internal/goruntime"
)

// Scope is a block whose allocations are charged to it. Only the ledger touches its fields.
// It is a node of the tree for as long as any entry points to it, which can be long after it has closed.
type Scope struct {
	parent *Scope
	next   *Scope // the next to be charged: the parent, unless that is deep and needs no counts (see maxCharged)
	jump   *Scope // an ancestor, chosen so that Within takes logarithmic time
	depth  int32
	label  string
	inner  []*Scope // those directly inside it that are open and not paused

	wholeTest *Scope // see WholeTest
	room      *Room  // its own, between Shrink and Restore

	takesNoStrays  bool // it has OwnGoroutines or names streams
	insideManyRuns bool // some scope around it has ManyRuns
	life
	*state // nil unless it is open
}

// life is when a scope ran, and for whom. It outlasts the scope's state, since it may be a Candidate.
type life struct {
	lineage *goruntime.Lineage // of the goroutine that opened it, or nil
	named   []namedStream

	start, pausedAt, resumedAt, end uint64 // by the ledger's clock
	paused                          bool   // its test waits in t.Parallel
}

func (s *Scope) isOpen() bool { return s.state != nil }

// Label is what the opening goroutine, and so those that it starts, must carry.
// It is a path, so that a goroutine which outlives its scope falls to the one around it.
func (s *Scope) Label() string { return s.label }

// outward yields the open scopes that the events of s count for, from s on.
func (s *Scope) outward(yield func(*Scope) bool) {
	for ; s != nil; s = s.next {
		if s.isOpen() && !yield(s) {
			return
		}
	}
}

// nearest returns s or the first open scope around it, or else the root.
func (s *Scope) nearest() *Scope {
	for !s.isOpen() && s.parent != nil {
		s = s.parent
	}
	return s
}

// around returns the first open scope around s, or else the root. s must not be the root.
func (s *Scope) around() *Scope { return s.parent.nearest() }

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

// jumpForChild returns the jump of a new child of s. Two equally long jumps
// in a row are joined into one, which makes a skew-binary ladder of the ancestors.
func (s *Scope) jumpForChild() *Scope {
	first, second := s.jump, s.jump.jump
	if s.depth-first.depth == first.depth-second.depth {
		return second
	}
	return s
}

// endOfChain descends from s for as long as there is exactly one running scope inside.
func (s *Scope) endOfChain() *Scope {
	for len(s.inner) == 1 {
		s = s.inner[0]
	}
	return s
}

// attach puts a scope among the running ones inside the open scope around it.
func (l *Ledger) attach(s *Scope) {
	around := s.around()
	s.slot = len(around.inner)
	around.inner = append(around.inner, s)

	l.runningNames = nil
	extendsChain := l.chainEnd == around && len(around.inner) == 1 && len(s.inner) == 0
	l.chainEnd = nil
	if extendsChain {
		l.chainEnd = s
	}
}

// detach undoes attach.
func (l *Ledger) detach(s *Scope) {
	around := s.around()
	last := len(around.inner) - 1
	around.inner[s.slot] = around.inner[last]
	around.inner[s.slot].slot = s.slot
	around.inner = slices.Delete(around.inner, last, last+1)

	l.runningNames = nil
	shortensChain := l.chainEnd == s && len(s.inner) == 0
	l.chainEnd = nil
	if shortensChain {
		l.chainEnd = around
	}
}
