package goruntime

import (
	"reflect"
	"sync"
	"testing"
	"time"
	"unsafe"
)

// Package testing keeps to itself whether a test is parallel, paused or has parallel subtests.
// Each field is found by its name and type, and one that is missing costs only its own assumption.

// ParallelFlag is that a test has a field which says that it has called Parallel.
var ParallelFlag = &Assumption{
	Name:     "the field isParallel of testing.T",
	Cost:     "any test may be parallel, so the work of shared workers and native threads is in doubt",
	selfTest: func() bool { return testFields().isParallel.found },
}

// TestParents is that a test points to the one around it, up to an unnamed root.
var TestParents = &Assumption{
	Name: "the field parent of testing.T",
	Cost: "any subtest may be parallel, baselines are not pruned, a leak without an owner fails the last check, " +
		"and gpumem test cannot measure a package whose TestMain exits out of its sight",
	selfTest: func() bool { return testFields().parent.found },
}

// TestPauses is that Parallel notes a test's duration so far, and sets its start anew when the test goes on,
// and that running tests are counted. See also VerifyRunning.
var TestPauses = &Assumption{
	Name: "the fields start, duration and tstate.running of testing.T",
	Cost: "a test that is paused in t.Parallel counts as running",
	selfTest: func() bool {
		f := testFields()
		return f.start.found && f.duration.found && f.state.found && f.running.found
	},
}

// SubtestList is that a test lists its parallel subtests.
var SubtestList = &Assumption{
	Name:     "the field sub of testing.T",
	Cost:     "a block is in doubt while any goroutine that is no test's own starts a parallel subtest",
	selfTest: func() bool { return testFields().sub.found },
}

// SkipFlag is that a test can be marked as skipped without ending its goroutine.
var SkipFlag = &Assumption{
	Name:     "the fields skipped and mu of testing.T",
	Cost:     "a test that skips after its parallel subtests prints no result",
	selfTest: func() bool { return testFields().skipped.found && testFields().mu.found },
}

// CleanupList is that a test lists its cleanup functions, and runs them from the end of the list.
var CleanupList = &Assumption{
	Name:     "the fields cleanups and mu of testing.T",
	Cost:     "a crash in an older cleanup function does not name the allocation that was made to fail",
	selfTest: func() bool { return testFields().cleanups.found && testFields().mu.found },
}

// SubtestNames is that package testing remembers the name of each subtest that has started.
var SubtestNames = &Assumption{
	Name: "the field tstate.match.subNames of testing.T",
	Cost: "the baselines of subtests that are gone are not pruned",
	selfTest: func() bool {
		return testFields().subNames.found && testFields().match.found && testFields().state.found
	},
}

// field is the place of a private field in its struct.
type field[T any] struct {
	offset uintptr
	found  bool
}

func (f field[T]) in(record unsafe.Pointer) *T { return (*T)(unsafe.Add(record, f.offset)) }

// peek reads a field that the test's goroutine may be setting. Either value will do.
//
//go:norace
//go:noinline
func peek[T any](record unsafe.Pointer, f field[T]) T { return *(*T)(unsafe.Add(record, f.offset)) }

type testLayout struct {
	// Of testing.T.
	mu                  field[sync.RWMutex]
	skipped, isParallel field[bool]
	sub                 field[[]*testing.T]
	cleanups            field[[]func()]
	parent, state       field[unsafe.Pointer]
	start               field[time.Time]
	duration            field[time.Duration]
	// Of what state points to.
	running field[int]
	match   field[unsafe.Pointer]
	// Of what match points to.
	subNames field[map[string]int32]
}

// testFields is a variable for the tests.
var testFields = sync.OnceValue(func() *testLayout { return layoutOf(reflect.TypeFor[testing.T]()) })

func layoutOf(t reflect.Type) *testLayout {
	l := &testLayout{
		mu:         findField[sync.RWMutex](t, "mu"),
		skipped:    findField[bool](t, "skipped"),
		isParallel: findField[bool](t, "isParallel"),
		sub:        findField[[]*testing.T](t, "sub"),
		cleanups:   findField[[]func()](t, "cleanups"),
		start:      findField[time.Time](t, "start"),
		duration:   findField[time.Duration](t, "duration"),
	}
	var state, match reflect.Type
	l.parent, _ = findPointer(t, "parent")
	l.state, state = findPointer(t, "tstate")
	l.running = findField[int](state, "running")
	l.match, match = findPointer(state, "match")
	l.subNames = findField[map[string]int32](match, "subNames")
	return l
}

// lookUp finds a field in a struct, or in one that it embeds at its start. in may be nil.
func lookUp(in reflect.Type, name string) (f reflect.StructField, found bool) {
	if in == nil || in.Kind() != reflect.Struct {
		return f, false
	}
	f, found = in.FieldByName(name)
	if !found || len(f.Index) == 1 {
		return f, found
	}
	embedded := in.Field(f.Index[0])
	return f, len(f.Index) == 2 && embedded.Offset == 0 && embedded.Type.Kind() == reflect.Struct
}

// findField accepts a T, or a struct that only wraps one.
func findField[T any](in reflect.Type, name string) field[T] {
	f, found := lookUp(in, name)
	if !found {
		return field[T]{}
	}
	want := reflect.TypeFor[T]()
	wraps := f.Type.Kind() == reflect.Struct && f.Type.NumField() == 1 && f.Type.Field(0).Type == want
	return field[T]{f.Offset, f.Type == want || wraps}
}

// findPointer also returns the type that the field points to, or nil.
func findPointer(in reflect.Type, name string) (field[unsafe.Pointer], reflect.Type) {
	f, found := lookUp(in, name)
	if !found || f.Type.Kind() != reflect.Pointer {
		return field[unsafe.Pointer]{}, nil
	}
	return field[unsafe.Pointer]{f.Offset, true}, f.Type.Elem()
}
