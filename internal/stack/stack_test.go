package stack

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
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
		if frames := site.Frames(); len(frames) > MaxDepth+4 || frames[0].Function != name+".func1" || site.TestFunction() != name {
			t.Errorf("at depth %d the frames are %v", depth, frames)
		}
	}
}

func TestForgottenSiteComesBackAlike(t *testing.T) {
	var first *Site
	for path := range maxCached + 11 {
		descend(path%(maxCached+10), 15, func() {
			site := Caller("api")
			if first == nil {
				first = site
			} else if same := path == maxCached+10; site == first || (site.Key() == first.Key()) != same {
				t.Fatalf("path %d gives %v", path, site.Frames())
			}
		})
	}
}

func TestFoldKeepsTheUsersFramesAndEachEntry(t *testing.T) {
	frames := []Frame{
		{Function: "cudaMalloc", Library: "libcudart.so.13"},
		{Function: "allocate", Library: "libc10_cuda.so"}, {Function: "empty", Library: "libtorch_cuda.so"}, {Function: "matmul", Library: "libtorch_cpu.so"},
		{Function: "inlined", File: "/usr/include/c++/vector", Library: "libmine.so"}, {Function: "mine", File: "/src/mine.c", Library: "libmine.so"},
		{Function: "inner", Library: "libbare.so"}, {Function: "middle", Library: "libbare.so"}, {Function: "outer", Library: "libbare.so"},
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
	for range 2 * len(table.roots) {
		var done sync.WaitGroup
		done.Go(func() {
			if id := Goroutine(); id != printedID() || RootOf(id) != Other {
				t.Errorf("goroutine %d is taken for %d, with root %d", printedID(), id, RootOf(id))
			}
		})
		if done.Wait(); RootOf(Goroutine()) != Test {
			t.Fatal("the test's goroutine lost its root")
		}
	}
}

func TestLabelIsInheritedAndRestored(t *testing.T) {
	outer := SetLabel("1")
	inner := SetLabel("1/2")
	inherited := make(chan string)
	go func() { inherited <- Label() }()
	got := []string{<-inherited}
	inner()
	got = append(got, Label())
	outer()
	if got := fmt.Sprintf("%q", append(got, Label())); got != `["1/2" "1" ""]` {
		t.Errorf("the labels were %s", got)
	}
}

func FuzzParseID(f *testing.F) {
	f.Add(uint64(7), "[running]:")
	f.Fuzz(func(t *testing.T, id uint64, rest string) {
		parseID([]byte(rest))
		if got := parseID(fmt.Append(nil, "goroutine ", id, " ", rest)); got != id {
			t.Errorf("got %d", got)
		}
	})
}

func TestSelfTestNamesWhatDoesNotHold(t *testing.T) {
	assumptions["false"], assumptions["panics"] = func() bool { return false }, func() bool { panic("oops") }
	defer delete(assumptions, "false")
	defer delete(assumptions, "panics")
	if broken := slices.Sorted(slices.Values(SelfTest())); !slices.Equal(broken, []string{"false", "panics"}) {
		t.Errorf("got %q", broken)
	}
	ran := make(chan struct{})
	runtime.SetFinalizer(new(*int), func(**int) { checkFinalizerRoot(); close(ran) })
	runtime.GC()
	if <-ran; LateSelfTest() != nil {
		t.Error("a finalizer's root is not recognised")
	}
	defer finalizerRootUnknown.Store(false)
	if checkFinalizerRoot(); LateSelfTest() == nil {
		t.Error("a test was taken for a finalizer")
	}
}
