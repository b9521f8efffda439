package goruntime

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"
)

// Test is a running test. A nil *Test is one of which nothing is known, such as a benchmark.
type Test struct {
	t           unsafe.Pointer
	fields      *testLayout
	level       int       // 1 for a top-level test, and 2 for its subtests; too high if a name has a slash
	wasParallel bool      // when TestOf was called
	start       time.Time // likewise; Parallel sets it anew when the test goes on
}

// TestOf returns the test that t is or embeds, or nil.
func TestOf(t testing.TB) *Test {
	const maxWrappers = 4
	inner := unwrap(t, maxWrappers)
	if inner == nil {
		return nil
	}
	test := &Test{t: unsafe.Pointer(inner), fields: testFields(), level: 1 + strings.Count(inner.Name(), "/")}
	if knowsPauses() {
		test.wasParallel = peek(test.t, test.fields.isParallel)
		test.start = peek(test.t, test.fields.start)
	}
	return test
}

func unwrap(t testing.TB, depth int) *testing.T {
	if test, ok := t.(*testing.T); ok || depth == 0 {
		return test
	}
	v := reflect.Indirect(reflect.ValueOf(t))
	if v.Kind() != reflect.Struct {
		return nil
	}
	for f, value := range v.Fields() {
		if !f.Anonymous || !f.IsExported() {
			continue
		}
		if inner, ok := reflect.TypeAssert[testing.TB](value); ok {
			return unwrap(inner, depth-1)
		}
	}
	return nil
}

func knowsPauses() bool { return ParallelFlag.Holds() && TestPauses.Holds() }

// Passed reports whether the test has neither failed nor skipped so far.
func (t *Test) Passed() bool {
	test := (*testing.T)(t.t)
	return !test.Failed() && !test.Skipped()
}

// ID is the same for the same test.
func (t *Test) ID() uintptr { return uintptr(t.t) }

// Phase is where a test stands with the wait in Parallel. It goes through them in this order.
type Phase uint8

// The phases.
const (
	Pausable   Phase = iota // it runs, and may yet call Parallel
	Paused                  // it waits there
	Unpausable              // it runs from now on, as far as we can know
)

// Now stands for the present, where a time is in Unix nanoseconds.
const Now = 0

// PhaseAt returns the test's phase at a time since TestOf.
func (t *Test) PhaseAt(time int64) Phase {
	if t.wasParallel || !knowsPauses() {
		return Unpausable
	}
	ranFor := peek(t.t, t.fields.duration) // Parallel sets it just after isParallel
	if !peek(t.t, t.fields.isParallel) || ranFor == 0 {
		return Pausable
	}
	latestStart := peek(t.t, t.fields.start)
	hasResumed := latestStart != t.start // the very value, not the instant
	switch {
	case hasResumed && (time == Now || time >= latestStart.UnixNano()):
		return Unpausable
	case time != Now && time < t.start.Add(ranFor).UnixNano():
		return Pausable
	}
	return Paused
}

// VerifyRunning tests TestPauses. It is for a test's own goroutine, which shows that the test is not paused.
func (t *Test) VerifyRunning() {
	if t != nil && t.PhaseAt(Now) == Paused {
		TestPauses.Fail()
	}
}

// ParallelDepth counts the tests that may be parallel, among this one and those around it.
// It is 0 while no other test is known to run.
func (t *Test) ParallelDepth() (depth int) {
	if !ParallelFlag.Holds() {
		return t.level
	}
	if TestPauses.Holds() && t.runsAlone() {
		return 0
	}
	for p := t.t; p != nil; p = peek(p, t.fields.parent) {
		if peek(p, t.fields.isParallel) {
			depth++
		}
		if !TestParents.Holds() {
			return depth + t.level - 1
		}
	}
	return depth
}

func (t *Test) runsAlone() bool {
	state := peek(t.t, t.fields.state)
	return state == nil || peek(state, t.fields.running) < 2
}

// WatchParallelSubtests returns a function that reports whether a subtest may have called Parallel since.
// Both are for the test's own goroutine, until its end.
func (t *Test) WatchParallelSubtests() (anyNew func() bool) {
	if t == nil {
		return func() bool { return false }
	}
	if SubtestList.Holds() {
		before := t.parallelSubtests()
		return func() bool { return t.parallelSubtests() > before }
	}
	before := pausedSubtests()
	return func() bool {
		return slices.ContainsFunc(pausedSubtests(), func(id uint64) bool { return !slices.Contains(before, id) })
	}
}

func (t *Test) parallelSubtests() int { return len(peek(t.t, t.fields.sub)) }

// pausedSubtests lists the goroutines that wait in Parallel, except those that another test's own goroutine started.
// Any goroutine may call t.Run, and it may have ended since.
func pausedSubtests() (ids []uint64) {
	all := allTracebacks()
	for id, each := range all {
		_, parent := each.creator()
		isAnothers := parent != Goroutine() && all[parent].calls("testing.tRunner")
		if each.calls("testing.(*T).Parallel") && !isAnothers {
			ids = append(ids, id)
		}
	}
	return ids
}

// CleanupMaySkip reports whether a cleanup function may call SkipNow, which ends the goroutine.
// After parallel subtests package testing would then print no result, and beneath a panic it would lose the panic.
func (t *Test) CleanupMaySkip() bool {
	return t == nil || PanicFrames.Holds() && SubtestList.Holds() && t.parallelSubtests() == 0
}

// MarkSkipped is SkipNow without ending the goroutine. It reports whether it could do that.
func (t *Test) MarkSkipped() bool {
	if !SkipFlag.Holds() {
		return false
	}
	mu := t.fields.mu.in(t.t)
	mu.Lock()
	defer mu.Unlock()
	*t.fields.skipped.in(t.t) = true
	return true
}

// CleanUpLast is t.Cleanup, but f runs after the older cleanup functions too, where that can be arranged.
// It reports false, and does nothing, for a test that package testing does not run, whose cleanups may never.
func (t *Test) CleanUpLast(f func()) bool {
	if t == nil || (*testing.T)(t.t).Name() == "" {
		return false
	}
	if !CleanupList.Holds() {
		(*testing.T)(t.t).Cleanup(f)
		return true
	}
	mu := t.fields.mu.in(t.t)
	mu.Lock()
	defer mu.Unlock()
	cleanups := t.fields.cleanups.in(t.t)
	*cleanups = slices.Insert(*cleanups, 0, f)
	return true
}

// Root returns the unnamed test around all others, whose cleanups run after the last of them, or nil.
// The inputs of a fuzz target have none: theirs is no T, and package testing never runs its cleanups.
func (t *Test) Root() *testing.T {
	if t == nil || !TestParents.Holds() || strings.HasPrefix((*testing.T)(t.t).Name(), "Fuzz") {
		return nil
	}
	p := t.t
	for peek(p, t.fields.parent) != nil {
		p = peek(p, t.fields.parent)
	}
	return (*testing.T)(p)
}

// Started reports whether a subtest of this name has run, or true if that is not known. It is for a cleanup of Root.
func (t *Test) Started(subtest string) bool {
	if !SubtestNames.Holds() {
		return true
	}
	match := peek(peek(t.t, t.fields.state), t.fields.match)
	_, started := peek(match, t.fields.subNames)[subtest]
	return started
}
