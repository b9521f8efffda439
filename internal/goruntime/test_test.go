package goruntime

import (
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"
)

var fieldAssumptions = []*Assumption{
	ParallelFlag, TestParents, TestPauses, SubtestList, SkipFlag, CleanupList, SubtestNames,
}

// withoutField plays a Go in which one private field of package testing has another name.
func withoutField(t *testing.T, name string) {
	retest(t, fieldAssumptions...)
	layout := *testFields()
	found := reflect.ValueOf(&layout).Elem().FieldByName(name).FieldByName("found")
	*(*bool)(found.Addr().UnsafePointer()) = false
	set(t, &testFields, func() *testLayout { return &layout })
}

func TestMissingFieldCostsOnlyItsOwnAssumptions(t *testing.T) {
	for name, want := range map[string][]*Assumption{
		"isParallel": {ParallelFlag},
		"parent":     {TestParents},
		"start":      {TestPauses},
		"duration":   {TestPauses},
		"running":    {TestPauses},
		"state":      {TestPauses, SubtestNames},
		"sub":        {SubtestList},
		"skipped":    {SkipFlag},
		"mu":         {SkipFlag, CleanupList},
		"cleanups":   {CleanupList},
		"match":      {SubtestNames},
		"subNames":   {SubtestNames},
	} {
		t.Run(name, func(t *testing.T) {
			withoutField(t, name)
			if got := Broken(); !slices.Equal(got, want) {
				t.Errorf("%d assumptions are broken, want %d", len(got), len(want))
			}
		})
	}
}

func TestFieldMustHaveItsNameTypeAndPlace(t *testing.T) {
	type common struct {
		mu         sync.Mutex
		skipped    bool
		inParallel bool
		start      struct{ now time.Time }
	}
	type moved struct{ sub []*testing.T }
	type changed struct {
		common
		moved
		parent int
	}
	test := &changed{common{sync.Mutex{}, true, true, struct{ now time.Time }{}}, moved{nil}, 0}
	l := layoutOf(reflect.TypeOf(test).Elem())
	got := []bool{
		l.skipped.found, l.start.found,
		l.mu.found, l.isParallel.found, l.sub.found, l.parent.found, l.running.found,
	}
	if want := []bool{true, true, false, false, false, false, false}; !slices.Equal(got, want) {
		t.Errorf("found %v, want %v", got, want)
	}
}

func TestPauseIsSeenFromParallelUntilTheTestGoesOn(t *testing.T) {
	var sub *Test
	passed := map[int64]Phase{}
	expect := func(want Phase) {
		if got := sub.PhaseAt(Now); got != want {
			t.Errorf("the phase is %d, want %d", got, want)
		}
		time.Sleep(time.Millisecond) // so that a coarse clock tells the phases apart
		passed[time.Now().UnixNano()] = want
		time.Sleep(time.Millisecond)
		for then, want := range passed {
			if got := sub.PhaseAt(then); got != want {
				t.Errorf("looking back, the phase was %d, want %d", got, want)
			}
		}
	}
	t.Run("parent", func(t *testing.T) {
		t.Run("sub", func(t *testing.T) {
			sub = TestOf(t)
			expect(Pausable)
			t.Parallel()
			expect(Unpausable)
		})
		expect(Paused)
	})
}

func TestDepthIsNeverTooLowForAMissingField(t *testing.T) {
	// The parallel test runs alone, which is all that makes its depth 0 where everything is known.
	for name, want := range map[string]struct{ serial, parallel int }{
		"skipped": {0, 0}, "running": {0, 1}, "start": {0, 1}, "isParallel": {2, 3},
	} {
		t.Run(name, func(t *testing.T) {
			withoutField(t, name)
			if got := TestOf(t).ParallelDepth(); got != want.serial {
				t.Errorf("a serial test has depth %d, want %d", got, want.serial)
			}
			t.Run("sub", func(t *testing.T) {
				t.Parallel()
				if got := TestOf(t).ParallelDepth(); got != want.parallel {
					t.Errorf("a parallel test has depth %d, want %d", got, want.parallel)
				}
			})
		})
	}
}

func TestParallelSubtestsAreSeenWithOrWithoutTheirList(t *testing.T) {
	for _, missing := range []string{"skipped", "sub"} {
		t.Run(missing, func(t *testing.T) {
			withoutField(t, missing)
			test := TestOf(t)
			anyNew := test.WatchParallelSubtests()
			t.Run("serial", func(*testing.T) {})
			if anyNew() || test.CleanupMaySkip() != (missing != "sub") {
				t.Error("one is seen before any, or skipping is judged wrongly")
			}
			t.Run("parallel", (*testing.T).Parallel)
			if !anyNew() || test.CleanupMaySkip() {
				t.Error("a subtest is not seen, or a cleanup may skip")
			}

			anyNew = test.WatchParallelSubtests()
			if anyNew() {
				t.Error("an earlier subtest counts as new")
			}
			onNewGoroutine(func() { t.Run("from a goroutine", (*testing.T).Parallel) })
			if !anyNew() {
				t.Error("a subtest that another goroutine started is not seen")
			}
		})
	}
}

func TestAnotherTestsParallelSubtestIsNotSeen(t *testing.T) {
	withoutField(t, "sub")
	start, started, looked := make(chan struct{}), make(chan struct{}), make(chan struct{})
	var neighbour sync.WaitGroup
	neighbour.Go(func() {
		t.Run("neighbour", func(t *testing.T) {
			<-start
			t.Run("parallel", (*testing.T).Parallel)
			close(started)
			<-looked
		})
	})
	anyNew := TestOf(t).WatchParallelSubtests()
	close(start)
	<-started
	if anyNew() {
		t.Error("it is taken for this test's")
	}
	close(looked)
	neighbour.Wait()
}

func TestMarkSkippedSkipsAndGoesOn(t *testing.T) {
	var marked, skipped bool
	t.Run("marked", func(t *testing.T) { marked, skipped = TestOf(t).MarkSkipped(), t.Skipped() })
	if !marked || !skipped {
		t.Errorf("marked %t, skipped %t", marked, skipped)
	}
	withoutField(t, "mu")
	if TestOf(t).MarkSkipped() || t.Skipped() {
		t.Error("it was marked without its lock")
	}
}

func TestRootAndStartedSubtests(t *testing.T) {
	type wrapper struct{ testing.TB }
	test := TestOf(wrapper{t})
	t.Run("ran", func(*testing.T) {})
	if test.Root().Name() != "" || !test.Started(t.Name()+"/ran") || test.Started(t.Name()+"/gone") {
		t.Error("the root or a subtest is not recognised")
	}
	withoutField(t, "subNames")
	withoutField(t, "parent")
	if test.Root() != nil || !test.Started(t.Name()+"/gone") {
		t.Error("what is not known must not count as gone")
	}
}

func TestCleanUpLast(t *testing.T) {
	order := func() (ran string) {
		t.Run("test", func(t *testing.T) {
			t.Cleanup(func() { ran += "older " })
			TestOf(t).CleanUpLast(func() { ran += "ours " })
		})
		return ran
	}
	if got := order(); got != "older ours " {
		t.Errorf("the order is %q", got)
	}
	if TestOf(new(testing.T)).CleanUpLast(func() {}) {
		t.Error("it counts on the cleanups of a test that nothing runs")
	}
	withoutField(t, "cleanups")
	if got := order(); got != "ours older " {
		t.Errorf("without the field the order is %q", got)
	}
}
