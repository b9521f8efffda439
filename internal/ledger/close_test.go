package ledger

import (
	"testing"

	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/stack"
)

func callBy(who stack.Who) *Call { return &Call{Who: who, Site: site} }

func bytesAlive(u *Usage) (bytes int64) {
	for _, h := range u.Alive {
		bytes += h.Bytes
	}
	return bytes
}

// A test can only doubt what may be its neighbour's. The suite holds both, so it must get to judge that.
func TestSuiteJudgesWhatATestCouldOnlyDoubt(t *testing.T) {
	l := New()
	suite := l.Open(whoIs(2), Config{Main: true})
	first, second := l.Open(whoIs(0), Config{}), l.Open(whoIs(1), Config{})
	l.Alloc(callBy(startedIn(first)), Plain, 0x100, 7)
	l.Alloc(callBy(whoIs(0)), Plain, 0x200, 10)

	if got := bytesAlive(l.Close(first, true)); got != 17 {
		t.Errorf("the test holds %d B", got)
	}
	l.Close(second, true)
	if got := bytesAlive(l.Close(suite, true)); got != 7 {
		t.Errorf("the suite holds %d B, and not just the 7 that were in doubt", got)
	}
}

func TestOuterScopeJudgesSharedWorkDuringAnothersWarmup(t *testing.T) {
	l := New()
	suite := l.Open(whoIs(2), Config{Main: true})
	first := l.Open(whoIs(0), Config{})
	warming, measuring := l.Open(startedIn(first), Config{}), l.Open(whoIs(0), Config{})
	l.WarmUp(warming, true)
	l.Alloc(callBy(whoIs(worker)), Plain, 0x100, 7)
	l.Close(warming, true)
	l.Close(measuring, true)

	alive := l.Close(first, true).Alive
	if len(alive) != 1 || !alive[0].InAnothersWarmup || alive[0].Shared {
		t.Fatalf("the test around both holds %+v", alive)
	}
	if got := bytesAlive(l.Close(suite, true)); got != 7 {
		t.Errorf("the suite holds %d B", got)
	}
}

func TestScopeSaysWhenItListsOnlySomeSharedWork(t *testing.T) {
	for count, wantMore := range map[uintptr]bool{maxShared: false, maxShared + 1: true} {
		s := newScene(Config{})
		s.openNeighbour(Config{})
		for id := range count {
			s.Alloc(callBy(whoIs(worker)), Plain, 1+id, 1)
		}
		u := s.Close(s.scope, true)
		if bytesAlive(u) != maxShared || u.MoreShared != wantMore {
			t.Errorf("of %d it lists %d, and says that there are more: %t", count, bytesAlive(u), u.MoreShared)
		}
	}
}

func TestGoroutineThatStartsDuringACensusHasNotEnded(t *testing.T) {
	s := newScene(Config{})
	s.openNeighbour(Config{})
	child := startedIn(s.scope)
	child.Lineage = &goruntime.Lineage{ID: child.Goroutine, Parent: &goruntime.Lineage{ID: 1, IsTest: true}}

	s.NoteEnded(func() goruntime.Census {
		s.Alloc(callBy(child), Plain, 0x100, 7)
		return goruntime.Census{}
	}, false)
	if alive := s.Peek(s.scope).Alive; !alive[0].Shared {
		t.Error("a census that was taken before the goroutine began made its work private")
	}
	s.NoteEnded(func() goruntime.Census { return goruntime.Census{} }, false)
	if alive := s.Peek(s.scope).Alive; alive[0].Shared {
		t.Error("a later census did not")
	}
}

func TestPoolWasOnIfItHeldASlabWhileTheScopeWasOpen(t *testing.T) {
	library := new(known.Library)
	slab := &Call{Who: whoIs(0), Site: &stack.Site{Library: library, Uses: known.Uses{Device: known.Slab}}}
	l := New()
	l.Alloc(slab, Plain, 0x100, 7)
	during := l.Open(whoIs(0), Config{})
	l.Free(Plain, 0x100, 0, goruntime.TestRoot)
	after := l.Open(whoIs(0), Config{})
	if l.Close(after, true).Pools[library].On {
		t.Error("it is on for a scope that opened after its last slab had gone")
	}
	if !l.Close(during, true).Pools[library].On {
		t.Error("it is off for the scope in which it gave that slab back")
	}
}

func TestNamedStreamsHandleIsAnothersOnceItHasEnded(t *testing.T) {
	const stream = 0x100
	s := newScene(Config{Streams: []uintptr{stream}})
	onStream := &Call{Who: whoIs(0), Site: site, Stream: stream}
	s.Alloc(callBy(whoIs(0)), Stream, stream, 0)
	s.Alloc(onStream, Pooled, 0x1000, 7)
	s.Free(Stream, stream, 0, goruntime.TestRoot)
	s.Alloc(callBy(whoIs(0)), Stream, stream, 0)
	s.Alloc(onStream, Pooled, 0x2000, 10)
	if got := s.Close(s.scope, true).Total.Allocated; got != (Amount{1, 7}) {
		t.Errorf("the budgets count %+v", got)
	}
}
