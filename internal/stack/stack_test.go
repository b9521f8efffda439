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
		descend(0, depth, func() { site = new(Table).Here("api", Native{}) })
		name := "github.com/gpumem/gpumem/internal/stack." + t.Name()
		if frames := site.Frames(); len(frames) > MaxDepth || frames[0].Function != name+".func1" || site.TestFunction() != name {
			t.Errorf("at depth %d the frames are %v", depth, frames)
		}
	}
}

func TestSitesPastTheLimitMerge(t *testing.T) {
	table, distinct, merged := new(Table), map[*Site]bool{}, 0
	for path := range 2 * (MaxSites + 10) {
		descend(path/2, 15, func() {
			site := table.Here("api", Native{})
			if distinct[site] = true; site.IsMerged() && site.Root == Test {
				merged++
			}
		})
	}
	if len(distinct) != MaxSites+1 || merged != 20 {
		t.Errorf("%d sites, and %d calls merged", len(distinct), merged)
	}
}

func TestGoroutinesThatShareASlotKeepTheirRoots(t *testing.T) {
	table := new(Table)
	for range 2 * len(table.roots) {
		var done sync.WaitGroup
		done.Go(func() {
			if id := Goroutine(); id != printedID() || table.RootOf(id) != Other {
				t.Errorf("goroutine %d is taken for %d, with root %d", printedID(), id, table.RootOf(id))
			}
		})
		if done.Wait(); table.RootOf(Goroutine()) != Test {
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
