package ledger

import (
	"sync"
	"testing"

	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/stack"
)

// fakeTest is a test whose state a table can set.
type fakeTest struct {
	id        uintptr
	paused    bool
	hasPaused bool
	parallel  int
}

func (t *fakeTest) ID() uintptr        { return t.id }
func (t *fakeTest) ParallelDepth() int { return t.parallel }

func (t *fakeTest) PhaseAt(int64) goruntime.Phase {
	switch {
	case t.paused:
		t.hasPaused = true
		return goruntime.Paused
	case t.hasPaused:
		return goruntime.Unpausable
	}
	return goruntime.Pausable
}

// scene has the scope of test 0, which each case asks about.
type scene struct {
	*Ledger
	scope *Scope
	test  fakeTest
}

func newScene(config Config) *scene {
	s := &scene{Ledger: New(), test: fakeTest{id: 1}}
	config.Test = &s.test
	s.scope = s.Open(whoIs(0), config)
	return s
}

func (s *scene) openNeighbour(config Config) (*Scope, *fakeTest) {
	test := &fakeTest{id: 2}
	config.Test = test
	return s.Open(whoIs(1), config), test
}

func startedIn(s *Scope) stack.Who {
	return stack.Who{Goroutine: 50, Label: s.Label(), NotCurrent: true}
}

func TestWhose(t *testing.T) {
	const stream = 0x100
	older, native := whoIs(worker), stack.Who{NotCurrent: true}
	alone := func(who stack.Who) func(*scene) Call { return func(*scene) Call { return Call{Who: who} } }
	beside := func(who func(own, other *Scope) stack.Who) func(*scene) Call {
		return func(s *scene) Call {
			other, _ := s.openNeighbour(Config{})
			return Call{Who: who(s.scope, other)}
		}
	}
	ownChild := func(own, _ *Scope) stack.Who { return startedIn(own) }
	othersChild := func(_, other *Scope) stack.Who { return startedIn(other) }
	ownLiteral := func(own, _ *Scope) stack.Who { return literal(startedIn(own)) }
	othersLiteral := func(_, other *Scope) stack.Who { return literal(startedIn(other)) }
	ownJob := func(own, _ *Scope) stack.Who { return job(own) }
	othersJob := func(_, other *Scope) stack.Who { return job(other) }
	for name, c := range map[string]struct {
		Config
		call func(*scene) Call
		want Relation
	}{
		"its own goroutine":        {call: alone(whoIs(0)), want: Own},
		"another test's goroutine": {call: alone(whoIs(1)), want: Anothers},
		"an older worker":          {call: alone(older), want: Own},
		"a native thread":          {call: alone(native), want: Own},
		"a worker, left out":       {Config{OwnGoroutines: true}, alone(older), Anothers},

		"a worker, beside a test":     {call: beside(func(_, _ *Scope) stack.Who { return older }), want: Maybe},
		"its child, beside a test":    {call: beside(ownChild), want: OwnShared},
		"its child, vouched for":      {Config{OwnGoroutines: true}, beside(ownChild), Own},
		"the other test's child":      {call: beside(othersChild), want: Maybe},
		"a literal of its test":       {call: beside(ownLiteral), want: Own},
		"a literal of the other test": {call: beside(othersLiteral), want: Anothers},
		"a job under its Context":     {call: beside(ownJob), want: Own},
		"a job under the other's":     {call: beside(othersJob), want: Anothers},

		"a worker, beside a paused test": {want: Own, call: func(s *scene) Call {
			_, other := s.openNeighbour(Config{})
			other.paused = true
			return Call{Who: older}
		}},
		"a worker, once that test goes on": {want: Maybe, call: func(s *scene) Call {
			_, other := s.openNeighbour(Config{})
			other.paused = true
			s.Whose(s.scope, &Call{Who: older})
			other.paused = false
			return Call{Who: older}
		}},
		"a worker, while its own test is paused": {want: Anothers, call: func(s *scene) Call {
			s.test.paused = true
			return Call{Who: older}
		}},
		"a worker, beside tests that have no check": {want: Maybe, call: func(s *scene) Call {
			s.test.parallel = 1
			return Call{Who: older}
		}},
		"its child, beside those": {want: OwnShared, call: func(s *scene) Call {
			s.Whose(s.scope, &Call{Who: older})
			s.test.parallel = 1
			return Call{Who: startedIn(s.scope)}
		}},
		"its child, which has opened a scope, beside a test": {want: Own, call: func(s *scene) Call {
			s.openNeighbour(Config{})
			child := startedIn(s.scope)
			s.Open(child, Config{})
			s.ScopeOf(child) // from now on its home is remembered
			return Call{Who: child}
		}},

		"another test, on the stream that it names": {Config{Streams: []uintptr{stream}}, func(*scene) Call {
			return Call{Who: whoIs(1), Stream: stream}
		}, Own},
		"a worker, on a stream that both name": {Config{Streams: []uintptr{stream}}, func(s *scene) Call {
			s.openNeighbour(Config{Streams: []uintptr{stream}})
			return Call{Who: older, Stream: stream}
		}, Maybe},
		"another's child, on its stream, while it is paused": {want: OwnShared, call: func(s *scene) Call {
			s.Alloc(&Call{Who: whoIs(0), Site: site}, Stream, stream, 0)
			s.test.paused = true
			other, _ := s.openNeighbour(Config{})
			s.Whose(other, &Call{Who: older})
			return Call{Who: startedIn(other), Stream: stream}
		}},
		"a worker, on a stream that it made": {Config{OwnGoroutines: true}, func(s *scene) Call {
			s.openNeighbour(Config{})
			s.Alloc(&Call{Who: whoIs(0), Site: site}, Stream, stream, 0)
			return Call{Who: older, Stream: stream}
		}, Own},
	} {
		s := newScene(c.Config)
		call := c.call(s)
		if got, _ := s.Whose(s.scope, &call); got != c.want {
			t.Errorf("%s: the relation is %d, want %d", name, got, c.want)
		}
	}
}

func TestHomeIsRememberedOnlyWhileItHolds(t *testing.T) {
	s := newScene(Config{})
	child := startedIn(s.scope)
	expect := func(when string, who stack.Who, want *Scope) {
		if got := s.ScopeOf(who); got != want {
			t.Errorf("%s, the home is %s, want %s", when, got.Label(), want.Label())
		}
	}
	inner := s.Open(child, Config{})
	expect("after it opened a scope", child, inner)

	sibling := child
	sibling.Goroutine += uint64(len(s.knownHomes)) // so that they share a place
	expect("for another goroutine", sibling, s.scope)
	expect("after that goroutine", child, inner)
	sibling.Label = inner.Label()
	expect("with another label", sibling, inner)
	s.Close(inner, true)
	expect("after its scope closed", sibling, s.scope)
}

func literal(who stack.Who) stack.Who {
	who.InTestLiteral = true
	return who
}

func job(s *Scope) stack.Who {
	who := startedIn(s)
	who.Explicit = true
	return who
}

func TestWarmupsAndOtherStreamsAreOutsideTheBudgets(t *testing.T) {
	const named, other = 0x100, 0x200
	s := newScene(Config{Streams: []uintptr{named}})
	expect := func(what string, stream uintptr, want bool) {
		if relation, got := s.Whose(s.scope, &Call{Who: whoIs(0), Stream: stream}); relation != Own || got != want {
			t.Errorf("%s: the relation is %d, and in the budgets: %t", what, relation, got)
		}
	}
	expect("the named stream", named, true)
	expect("another stream", other, false)
	inner := s.Open(whoIs(0), Config{})
	s.WarmUp(inner, true)
	expect("an inner check's warm-up", named, false)
	s.Close(inner, true)
	s.WarmUp(s.scope, true)
	expect("its own warm-up", named, false)
}

// A goroutine that has lost its label is found by its lineage, which the rules themselves must never fetch.
func TestLineageIsFoundOutsideTheRules(t *testing.T) {
	l := New()
	s := l.Open(stack.Me(), Config{OwnGoroutines: true, Older: goruntime.TakeCensus()})
	var done sync.WaitGroup
	done.Go(func() {
		call := Call{Who: stack.Me()}
		if _, decided := l.decide(&call); decided || call.Lineage != nil {
			t.Error("the rules fetched the lineage under the lock, or went without it")
		}
		if relation, _ := l.Whose(s, &call); relation != Own {
			t.Errorf("the relation is %d", relation)
		}
	})
	done.Wait()
}

func TestScopeKnowsWhetherOthersCalled(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*Ledger)
		want      bool
	}{
		"itself":  {func(l *Ledger) { l.Alloc(&Call{Who: whoIs(0), Site: site}, Plain, 1, 1) }, false},
		"another": {func(l *Ledger) { l.Alloc(&Call{Who: whoIs(1), Site: site}, Plain, 1, 1) }, true},
		"a scope": {func(l *Ledger) { l.Open(whoIs(1), Config{}) }, true},
	} {
		s := newScene(Config{})
		c.meanwhile(s.Ledger)
		if got := s.Close(s.scope, true).OthersCalled; got != c.want {
			t.Errorf("%s: %t", name, got)
		}
	}
}
