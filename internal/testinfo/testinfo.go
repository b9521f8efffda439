// Package testinfo reaches the few facts about a test that package testing keeps to itself.
// It finds each field by name and type, and SelfTest says if one is missing.
package testinfo

import (
	"reflect"
	"sync"
	"testing"
	"unsafe"
)

// Test is a running test or fuzz target. The zero Test is one of which nothing is known.
type Test struct{ common unsafe.Pointer }

type layout struct {
	mu, skipped, sub uintptr
	missing          []string
}

var fields = sync.OnceValue(func() (l layout) {
	find := func(name string, want reflect.Type) uintptr {
		f, ok := reflect.TypeFor[testing.T]().FieldByName(name)
		if !ok || f.Type != want || len(f.Index) != 2 || f.Index[0] != 0 {
			l.missing = append(l.missing, "the field "+name+" of testing.T")
		}
		return f.Offset
	}
	l.mu, l.skipped, l.sub = find("mu", reflect.TypeFor[sync.RWMutex]()), find("skipped", reflect.TypeFor[bool]()), find("sub", reflect.TypeFor[[]*testing.T]())
	return l
})

// SelfTest returns the fields that this version of Go lacks.
func SelfTest() []string { return fields().missing }

// Of returns the test behind t.
func Of(t testing.TB) Test {
	if test, ok := t.(*testing.T); ok && len(SelfTest()) == 0 {
		return Test{unsafe.Pointer(test)}
	}
	return Test{}
}

// ParallelSubtests returns how many subtests have called Parallel. It is for the test's own goroutine.
func (t Test) ParallelSubtests() int {
	if t.common == nil {
		return 0
	}
	return len(*(*[]*testing.T)(unsafe.Add(t.common, fields().sub)))
}

// MarkSkipped is SkipNow without ending the goroutine.
func (t Test) MarkSkipped() {
	mu := (*sync.RWMutex)(unsafe.Add(t.common, fields().mu))
	mu.Lock()
	defer mu.Unlock()
	*(*bool)(unsafe.Add(t.common, fields().skipped)) = true
}
