package stack

import (
	"context"
	"runtime/pprof"
	"slices"
	"sync"
	"testing"

	"github.com/gpumem/gpumem/internal/goruntime"
)

//go:noinline
func left(path, depth int, f func()) { descend(path, depth, f) }

//go:noinline
func right(path, depth int, f func()) { descend(path, depth, f) }

// descend calls f on a stack that differs for each path.
func descend(path, depth int, f func()) {
	switch {
	case depth == 0:
		f()
	case path&1 == 0:
		left(path>>1, depth-1, f)
	default:
		right(path>>1, depth-1, f)
	}
}

func TestDeepStackKeepsBothEnds(t *testing.T) {
	for _, depth := range []int{10, MaxDepth / 2, MaxDepth, 10 * MaxDepth} {
		var site *Site
		descend(0, depth, func() { site = Caller("api") })
		name := "github.com/gpumem/gpumem/internal/stack." + t.Name()
		frames := site.Frames()
		if len(frames) > MaxDepth+4 || frames[0].Function != name+".func1" || site.TestFunction() != name {
			t.Errorf("at depth %d the frames are %v", depth, frames)
		}
	}
}

func TestForgottenSiteComesBackAlike(t *testing.T) {
	var first *Site
	for path := range maxRecords + 11 {
		descend(path%(maxRecords+10), 16, func() {
			site := Caller("api")
			if first == nil {
				first = site
			} else if same := path == maxRecords+10; site == first || (site.Key() == first.Key()) != same {
				t.Fatalf("path %d gives %v", path, site.Frames())
			}
		})
	}
}

func TestFoldKeepsTheUsersFramesAndEachEntry(t *testing.T) {
	frames := []Frame{
		{Function: "cudaMalloc", Library: "libcudart.so.13"},
		{Function: "allocate", Library: "libc10_cuda.so"},
		{Function: "empty", Library: "libtorch_cuda.so"},
		{Function: "matmul", Library: "libtorch_cpu.so"},
		{Function: "inlined", File: "/usr/include/c++/vector", Library: "libmine.so"},
		{Function: "mine", File: "/src/mine.c", Library: "libmine.so"},
		{Function: "inner", Library: "libbare.so"},
		{Function: "middle", Library: "libbare.so"},
		{Function: "outer", Library: "libbare.so"},
		{Function: "github.com/a/b/c.deep"}, {Function: "github.com/a/b.Entry[...]"},
		{Function: MainModule() + "/model.forward"}, {Function: MainModule() + "/model.Step"},
		{Function: "net/http.HandlerFunc.ServeHTTP"}, {Function: "net/http.(*conn).serve"},
	}
	var got []int
	for _, f := range Fold(frames) {
		got = append(got, slices.Index(frames, f))
	}
	if want := []int{0, 3, 5, 6, 8, 10, 11, 12, 14}; !slices.Equal(got, want) {
		t.Errorf("kept %v, want %v", got, want)
	}
}

func TestGoroutinesThatShareASlotKeepTheirRoots(t *testing.T) {
	for range 2 * len(starts) {
		var done sync.WaitGroup
		done.Go(func() {
			if root := MyRoot(); root != goruntime.OtherRoot {
				t.Errorf("goroutine %d has root %d", goruntime.Goroutine(), root)
			}
		})
		done.Wait()
		if MyRoot() != goruntime.TestRoot {
			t.Fatal("the test's goroutine lost its root")
		}
	}
}

func TestNameStandsOnlyForItsOwnLibrary(t *testing.T) {
	for _, c := range []struct {
		name, file string
		want       bool
	}{
		{"libcufft", "libcufft.so.11", true},
		{"libcufft.so", "libcufft.so.11", true},
		{"/usr/lib/libcufft.so.11", "libcufft.so.11", true},
		{"libcufft", "libcufftw.so.11", false},
		{"libcufft.so.1", "libcufft.so.11", false},
		{"model", "model.test", false}, // or the name of a package would ignore all the C in its test binary
	} {
		if got := namesLibrary(c.name, c.file); got != c.want {
			t.Errorf("%s stands for %s: %t", c.name, c.file, got)
		}
	}
}

func TestMeIsExplicitOnlyBeneathDo(t *testing.T) {
	defer goruntime.SetLabel("inherited")()
	var inherited, beneath, after Who
	var done sync.WaitGroup
	done.Go(func() {
		inherited = Me()
		given := goruntime.WithLabel(t.Context(), "given")
		pprof.Do(given, pprof.Labels(), func(context.Context) { beneath = Me() })
		after = Me()
	})
	done.Wait()
	for i, c := range []struct {
		who      Who
		label    string
		explicit bool
	}{{inherited, "inherited", false}, {beneath, "given", true}, {after, "given", false}} {
		if c.who.Label != c.label || c.who.Explicit != c.explicit || !c.who.InTestLiteral {
			t.Errorf("call %d is by %+v", i, c.who)
		}
	}
}

func TestOneStackHasASiteForEachFunctionAndNativeStack(t *testing.T) {
	var sites []*Site
	for range 2 {
		for _, api := range []string{"alloc", "free"} {
			for id := range uintptr(2) {
				sites = append(sites, here(api, Native{ID: id, Resolve: func(uintptr) []Address { return nil }}, false))
			}
		}
	}
	for i, site := range sites {
		if first := slices.Index(sites, site); first != i%4 {
			t.Errorf("call %d has the site of call %d", i, first)
		}
	}
}

func TestSiteFromTheWarmUpOfAllocsPerRunServesItsRun(t *testing.T) {
	for _, depth := range []int{0, MaxDepth} {
		find := func() { descend(0, depth, func() { Caller("api") }) }
		if allocs := testing.AllocsPerRun(1, find); allocs > 0 {
			t.Errorf("at depth %d, finding it took %v allocations", depth, allocs)
		}
	}
}
