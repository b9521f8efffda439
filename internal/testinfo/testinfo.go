// Package testinfo reaches the few facts about a test that package testing keeps to itself.
// It finds each field by name and type, and SelfTest says if one is missing.
package testinfo

import (
	"reflect"
	"sync"
	"testing"
	"time"
	"unsafe"
)

// Test is a running test. A nil *Test is one of which nothing is known.
type Test struct {
	t        unsafe.Pointer
	parallel bool      // when Of was called
	start    time.Time // likewise; Parallel sets it anew when the test goes on
}

type layout struct {
	mu, skipped, sub, parent, isParallel, start, state, running uintptr
	missing                                                     []string
}

var fields = sync.OnceValue(func() (l layout) {
	find := func(in reflect.Type, name string, kind reflect.Kind) (uintptr, reflect.Type) {
		if f, ok := in.FieldByName(name); ok && f.Type.Kind() == kind && (len(f.Index) == 1 || f.Index[0] == 0) {
			return f.Offset, f.Type
		}
		l.missing = append(l.missing, "the field "+name+" of "+in.String())
		return 0, nil
	}
	t := reflect.TypeFor[testing.T]()
	var mu, start, state reflect.Type
	l.mu, mu = find(t, "mu", reflect.Struct)
	l.skipped, _ = find(t, "skipped", reflect.Bool)
	l.sub, _ = find(t, "sub", reflect.Slice)
	l.parent, _ = find(t, "parent", reflect.Pointer)
	l.isParallel, _ = find(t, "isParallel", reflect.Bool)
	l.start, start = find(t, "start", reflect.Struct)
	if l.state, state = find(t, "tstate", reflect.Pointer); l.missing != nil {
		return l
	}
	l.running, _ = find(state.Elem(), "running", reflect.Int)
	if mu != reflect.TypeFor[sync.RWMutex]() || start.NumField() != 1 || start.Field(0).Type != reflect.TypeFor[time.Time]() {
		l.missing = append(l.missing, "the lock and the clock of testing.T")
	}
	return l
})

// SelfTest returns the fields that this version of Go lacks.
func SelfTest() []string { return fields().missing }

// peek reads a field that the test's goroutine may be setting. Either value will do.
//
//go:norace
//go:noinline
func peek[T any](record unsafe.Pointer, offset uintptr) T { return *(*T)(unsafe.Add(record, offset)) }

// Of returns the test that t is or embeds, or nil.
func Of(t testing.TB) *Test {
	test := unwrap(t, 4)
	if test == nil || len(SelfTest()) > 0 {
		return nil
	}
	p := unsafe.Pointer(test)
	return &Test{p, peek[bool](p, fields().isParallel), peek[time.Time](p, fields().start)}
}

func unwrap(t testing.TB, depth int) *testing.T {
	if test, ok := t.(*testing.T); ok || depth == 0 {
		return test
	}
	v := reflect.Indirect(reflect.ValueOf(t))
	for i := 0; v.Kind() == reflect.Struct && i < v.NumField(); i++ {
		if f := v.Type().Field(i); f.Anonymous && f.IsExported() {
			if inner, ok := reflect.TypeAssert[testing.TB](v.Field(i)); ok {
				return unwrap(inner, depth-1)
			}
		}
	}
	return nil
}

// ID is the same for the same test.
func (t *Test) ID() uintptr { return uintptr(t.t) }

// Paused reports whether the test waits in Parallel, and whether it does or may yet.
func (t *Test) Paused() (now, ever bool) {
	if t.parallel {
		return false, false
	}
	if !peek[bool](t.t, fields().isParallel) {
		return false, true
	}
	now = peek[time.Time](t.t, fields().start) == t.start //nolint:staticcheck // the very value, not the instant
	return now, now
}

// ParallelDepth counts the parallel tests among this one and those around it. It is 0 while no other test runs.
func (t *Test) ParallelDepth() (depth int) {
	if state := peek[unsafe.Pointer](t.t, fields().state); state == nil || peek[int](state, fields().running) < 2 {
		return 0
	}
	for p := t.t; p != nil; p = peek[unsafe.Pointer](p, fields().parent) {
		if peek[bool](p, fields().isParallel) {
			depth++
		}
	}
	return depth
}

// ParallelSubtests returns how many subtests have called Parallel.
func (t *Test) ParallelSubtests() int {
	if t == nil {
		return 0
	}
	return len(peek[[]*testing.T](t.t, fields().sub))
}

// MarkSkipped is SkipNow without ending the goroutine.
func (t *Test) MarkSkipped() {
	mu := (*sync.RWMutex)(unsafe.Add(t.t, fields().mu))
	mu.Lock()
	defer mu.Unlock()
	*(*bool)(unsafe.Add(t.t, fields().skipped)) = true
}
