//go:build linux && cgo

package gpumemtest_test

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// slabs makes allocations that a pool hands a block of, and so are kept.
type slabs struct {
	g    *cudatest.GPU
	pool *gpumemtest.Pool
	live []uintptr
}

func newSlabs(t *testing.T, g *cudatest.GPU) *slabs {
	s := &slabs{g: g, pool: gpumemtest.NewPool("arena")}
	t.Cleanup(func() {
		for len(s.live) > 0 {
			s.freeOldest()
		}
	})
	return s
}

func (s *slabs) take() uintptr {
	slab := s.g.Alloc(4 * MiB)
	s.pool.Alloc(slab, 16)
	s.pool.Free(slab)
	return slab
}

func (s *slabs) add() { s.live = append(s.live, s.take()) }

func (s *slabs) freeOldest() {
	s.g.Free(s.live[0])
	s.live = s.live[1:]
}

// script measures a run for each word, after so many warm-ups. In a word, + calls add and - calls remove.
func script(t *testing.T, warmups int, text string, add, remove func(), opts ...gpumemtest.Option) gpumemtest.Report {
	t.Helper()
	words := strings.Fields(text)
	opts = append(opts, gpumemtest.Warmup(warmups), gpumemtest.Runs(len(words)-warmups))
	return measure(t, func() {
		for _, step := range words[0] {
			if do := map[rune]func(){'+': add, '-': remove}[step]; do != nil {
				do()
			}
		}
		words = words[1:]
	}, opts...)
}

func TestKeptMemoryIsALeakOnlyWhileItGoesOnGrowing(t *testing.T) {
	g := cudatest.Open(t)
	for name, c := range map[string]struct {
		warmups int
		script  string
		leaked  gpumemtest.Bytes
		says    string
	}{
		"every run":           {1, "+ + + +", 12 * MiB, "grows every run"},
		"with no warm-up":     {0, "+ + +", 12 * MiB, "a pool's slabs, and a leak"},
		"only at the end":     {1, "+ . . + + +", 12 * MiB, "grew in 3 of 5 runs, and in each of the last 3"},
		"beside a turnover":   {1, "++ -++ -++ -++ -++", 16 * MiB, "grows every run"},
		"only in the warm-up": {1, "+ . . .", 0, "; not a leak"},
		"it levels off":       {1, "+ + + + + + + . . . .", 0, "levels off after run 6, as Warmup(7) would show; not a leak"},
		"a full cache":        {0, "+ + + + -+ -+ -+ -+", 0, "levels off after run 4, as Warmup(4) would show; not a leak"},
		"full after one run":  {0, "+++++ -+ -+ -+", 0, "levels off after run 1, as Warmup(1) would show; not a leak"},
		"one is replaced":     {1, "+ -+ -+ -+", 0, "; not a leak"},
		"one run":             {0, "+", 0, "Run with Warmup(1) and Runs(3) would tell"},
		"two after a warm-up": {1, "+ + +", 0, "grew by 8 MiB in 2 allocations after the warm-up, and Runs(3) would tell"},
		"every other run":     {1, ". . + . + . +", 0, "grew in 3 of 6 runs, last in run 6, and more Runs, or more work"},
		"every fourth run":    {0, ". . . + . . . + . .", 0, "more Runs"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSlabs(t, g)
			r := script(t, c.warmups, c.script, s.add, s.freeOldest)
			equal(t, "Leaked", r.Leaked, c.leaked)
			if c.leaked > 0 {
				fails(t, r, c.says, "(*slabs).take")
			} else {
				passes(t, r)
				notes(t, r, c.says, "for its slabs (kept_test.go:")
			}
			if !strings.Contains(c.says, "not a leak") {
				omits(t, r, "not a leak")
			}
		})
	}
}

func TestGrowthCountsFromWhicheverLine(t *testing.T) {
	s := newSlabs(t, cudatest.Open(t))
	depth := 0
	elsewhere := func() { depth++; recurse(depth, func() { s.add() }) }
	fails(t, script(t, 0, "+ + +", elsewhere, nil), "leaked 12 MiB", "grows every run")
	s = newSlabs(t, s.g)
	passes(t, script(t, 0, "+ + + -+ -+ -+", elsewhere, s.freeOldest))
}

func TestUsersWordHoldsForGrowth(t *testing.T) {
	s := newSlabs(t, cudatest.Open(t))
	const take = "github.com/gpumem/gpumem/gpumemtest_test.(*slabs).take"
	grow := func(opt gpumemtest.Option) gpumemtest.Report { return script(t, 1, "+ + + +", s.add, nil, opt) }
	for _, opt := range (options{gpumemtest.IgnoreLeak(take), gpumemtest.MaxLeak(12 * MiB)}) {
		r := grow(opt)
		passes(t, r)
		omits(t, r, "not a leak")
	}
	fails(t, grow(gpumemtest.MaxLeak(12*MiB-1)), "leaked 12 MiB")
	fails(t, grow(gpumemtest.IgnoreHandles(take)), "leaked 12 MiB")
}

func TestGrowthIsJudgedAfterReclaim(t *testing.T) {
	s := newSlabs(t, cudatest.Open(t))
	drop := func() { runtime.AddCleanup(new(*int), s.g.Free, s.take()) }
	passes(t, script(t, 1, "+ + + +", drop, nil))
	empty := gpumemtest.ReclaimWith(func() {
		for len(s.live) > 0 {
			s.freeOldest()
		}
	})
	passes(t, script(t, 1, "+ + + +", s.add, nil, empty))
}

func TestGarbageCancelsNoGrowth(t *testing.T) {
	for name, inLastRun := range map[string]bool{"a finalizer": true, "a hook": false} {
		s, garbage := newSlabs(t, cudatest.Open(t)), []uintptr(nil)
		free := func(all []uintptr) {
			for _, slab := range all {
				s.g.Free(slab)
			}
		}
		run := 0
		r := measure(t, func() {
			run++
			for range map[bool]int{true: 2, false: 1}[run == 3 || run == 4] {
				s.add()
			}
			if run <= 4 { // from the same line as the leak
				garbage, s.live = append(garbage, s.live[len(s.live)-1]), s.live[:len(s.live)-1]
			}
			if run == 5 && inLastRun {
				done := make(chan struct{})
				runtime.AddCleanup(new(*int), func(all []uintptr) { free(all); close(done) }, garbage)
				garbage = nil
				runtime.GC()
				<-done
			}
		}, gpumemtest.Runs(5), gpumemtest.ReclaimWith(func() { free(garbage); garbage = nil }))
		equal(t, "what leaked beside the frees of "+name, r.Leaked, 12*MiB)
	}
}

func TestCacheThatLeaksWhatItEvicts(t *testing.T) {
	measureRuns := func(runs int) gpumemtest.Report {
		s := newSlabs(t, cudatest.Open(t))
		emptyCache := func() { // which has the newest two
			for _, slab := range s.live[max(len(s.live)-2, 0):] {
				s.g.Free(slab)
			}
			s.live = nil
		}
		return measure(t, s.add, gpumemtest.Runs(runs), gpumemtest.ReclaimWith(emptyCache))
	}
	fails(t, measureRuns(10), "leaked 32 MiB", "reclaim freed only what came after run 8")
	few := measureRuns(3)
	passes(t, few)
	omits(t, few, "not a leak")
}

func TestCacheThatLeavesWhatItEvictsToAFinalizer(t *testing.T) {
	s := newSlabs(t, cudatest.Open(t))
	var cache [4]**int
	run := 0
	passes(t, measure(t, func() {
		run++
		cache[run%len(cache)] = new(*int)
		runtime.AddCleanup(cache[run%len(cache)], s.g.Free, s.take())
	}, gpumemtest.Runs(20)))
	clear(cache[:])
	gpumemtest.Reclaim(t)
}

func TestGarbageOutweighsGrowthOnlyIfItCameFromAsManyRuns(t *testing.T) {
	// Each character is a run, whose slab stays (+) or is left to a finalizer (g).
	for runs, leaked := range map[string]gpumemtest.Bytes{
		"g+++++": 20 * MiB, "gg+++": 12 * MiB, "ggg+++": 0,
		"+++++g": 20 * MiB, "+++gg": 12 * MiB, "+++ggg": 0,
	} {
		s, left := newSlabs(t, cudatest.Open(t)), runs
		r := measure(t, func() {
			if slab := s.take(); left[0] == 'g' {
				runtime.AddCleanup(new(*int), s.g.Free, slab)
			} else {
				s.live = append(s.live, slab)
			}
			left = left[1:]
		}, gpumemtest.Runs(len(runs)))
		equal(t, "what leaked in "+runs, r.Leaked, leaked)
		omits(t, r, "not a leak")
	}
}

func TestGrowthCountsInWhicheverKind(t *testing.T) {
	s := newSlabs(t, cudatest.Open(t))
	pinned := func() {
		slab := s.g.Make("cuMemAllocHost_v2", MiB)
		t.Cleanup(func() { s.g.Call("cuMemFreeHost", slab) })
		s.pool.Alloc(slab, 1)
		s.pool.Free(slab)
	}
	fails(t, script(t, 0, "+ - + -", s.add, pinned), "leaked 10 MiB")
}

func TestOnlyWhatGoesOnGrowingIsTheLeak(t *testing.T) {
	s := newSlabs(t, cudatest.Open(t))
	once := func() { s.add() }
	equal(t, "what leaked", script(t, 0, "-+ + + +", s.add, once).Leaked, 16*MiB)

	// An ignored line grows in each run, and another only in the last.
	ignored := gpumemtest.IgnoreLeak("github.com/gpumem/gpumem/gpumemtest_test.recurse")
	passes(t, script(t, 0, "+ + +-", func() { recurse(0, s.add) }, once, ignored))
}

func TestSlabsOfLeakedBlocksAreNotCountedToo(t *testing.T) {
	s := newSlabs(t, cudatest.Open(t))
	leak := func(bytes int64) func() {
		return func() { s.add(); s.pool.Alloc(s.live[len(s.live)-1], bytes) }
	}
	r := script(t, 0, "+ + +", leak(3*MiB), nil, gpumemtest.MaxLeak(9*MiB))
	passes(t, r)
	notes(t, r, "it goes on growing, along with what this check permits")
	fails(t, script(t, 0, "+ + +", leak(1), nil, gpumemtest.MaxLeak(3)), "a pool's slabs, and a leak")
	once := func() { s.pool.Alloc(s.live[0], 4*MiB); s.pool.Alloc(s.live[1], 4*MiB) }
	fails(t, script(t, 0, "-+ + +", s.add, once, gpumemtest.MaxLeak(8*MiB)), "a pool's slabs, and a leak")
}

func TestBlocksExcuseOnlyTheSlabsThatTheyLieIn(t *testing.T) {
	s := newSlabs(t, cudatest.Open(t))
	table, next := gpumemtest.NewPool("table"), s.g.Buffer(8*MiB)
	inOlderSlab := func() { table.Alloc(next, 2*MiB); next += 2 * MiB }
	inOwnSlab := func() { table.Alloc(s.g.Buffer(4*MiB), 4*MiB) }
	fails(t, script(t, 0, "+- +- +-", s.add, inOlderSlab, gpumemtest.MaxLeak(6*MiB)), "leaked 18 MiB")
	fails(t, script(t, 0, "+- +- +-", s.add, inOwnSlab, gpumemtest.MaxLeak(12*MiB)), "leaked 24 MiB")
}

func TestBurstOfFreesHidesNoGrowth(t *testing.T) {
	s := newSlabs(t, cudatest.Open(t))
	freeEveryOther := func() {
		for i := len(s.live) - 1; i > 0; i -= 2 {
			s.g.Free(s.live[i])
			s.live = slices.Delete(s.live, i, i+1)
		}
	}
	fails(t, script(t, 0, "++ ++ ++ -+", s.add, freeEveryOther), "leaked 16 MiB")

	// The leak comes from two lines in turn, and the frees are of a third.
	s, scratch := newSlabs(t, s.g), newSlabs(t, s.g)
	even := func() { s.add(); scratch.add() }
	odd := func() { s.add(); scratch.freeOldest() }
	fails(t, script(t, 0, "+ - + -", even, odd), "leaked 16 MiB")
}

func TestInnerCheckHidesNoGrowth(t *testing.T) {
	g := cudatest.Open(t)
	s := newSlabs(t, g)
	fails(t, measure(t, func() { gpumemtest.Run(t, s.add) }, gpumemtest.Runs(3)), "leaked 12 MiB")
	ignore := gpumemtest.IgnoreLeak("github.com/gpumem/gpumem/gpumemtest_test.(*slabs).add")
	around := func(opts ...gpumemtest.Option) gpumemtest.Report {
		return measure(t, func() { gpumemtest.Run(t, s.add, opts...) }, gpumemtest.Runs(3))
	}
	passes(t, around(ignore, gpumemtest.Warmup(1)))
	passes(t, around(gpumemtest.MaxLeak(4*MiB)))
	fails(t, around(gpumemtest.IgnoreLeak("libother.so"), gpumemtest.MaxLeak(MiB)), "leaked 12 MiB")

	fillsANewCache := func() { script(t, 1, "+ .", func() { g.Buffer(5) }, nil) }
	fails(t, measure(t, fillsANewCache, gpumemtest.Runs(3)), "leaked 15 B", "an inner check's warm-up")
	passes(t, measure(t, fillsANewCache))
}

func TestSharedWorkersGrowthIsADoubt(t *testing.T) {
	s, do := newSlabs(t, cudatest.Open(t)), worker(t)
	closeOther := openElsewhere(func() {})
	_, err := gpumemtest.Measure(func() { do(s.add) }, gpumemtest.Runs(3), gpumemtest.Grace(0))
	couldNotMeasure(t, err, "12 MiB in 3 allocations", "may belong to any of")
	passes(t, script(t, 0, "+ . +", func() { do(s.add) }, nil))
	equal(t, "the other check's error", closeOther().err, nil)
}

func TestSharedWorkersFullCacheDoesNotGrow(t *testing.T) {
	g, do := cudatest.Open(t), worker(t)
	closeOther := openElsewhere(func() {})
	for warmups, text := range map[int]string{0: "+ + + + -+ -+ -+ -+", 4: "+ + + + -+ -+ -+"} {
		s := newSlabs(t, g)
		passes(t, script(t, warmups, text, func() { do(s.add) }, func() { do(s.freeOldest) }))
	}
	equal(t, "the other check's error", closeOther().err, nil)
}

func TestGaugeModeSeesSlabsGrow(t *testing.T) {
	cudatest.Child(t, want{Env: withoutCUPTI, Status: "PASS"}, func(t *testing.T) {
		s := newSlabs(t, cudatest.Open(t))
		fails(t, script(t, 1, "+ + + +", s.add, nil), "grew by 12 MiB", "12 MiB of that is a pool's slabs")
		levelled := script(t, 1, "+ + . .", s.add, nil)
		passes(t, levelled)
		notes(t, levelled, "a pool took 4 MiB for its slabs; it levels off after run 1")
		passes(t, script(t, 1, "+ + + +", func() { runtime.AddCleanup(new(*int), s.g.Free, s.take()) }, nil))
	})
}

func TestLeakThatLevelsOffLateGetsItsWarmup(t *testing.T) {
	g := cudatest.Open(t)
	const text = "+ + + + + + + . . . . . ."
	add := func() { g.Buffer(16 * MiB) }
	r := script(t, 1, text, add, nil)
	fails(t, r, "leaked 96 MiB", "grew in 6 of 12 runs", "levels off after run 6, so use Warmup(7)")
	if strings.Contains(r.Failure, "from run to run") || strings.Contains(r.Failure, "does not level off") {
		t.Error(r.Failure)
	}
	passes(t, script(t, 7, text, add, nil))

	// The process's memory stops growing, and the leak does not.
	r = script(t, 0, "+- - - - - -", add, func() { g.Buffer(1) })
	fails(t, r, "grows every run")
	omits(t, r, "levels off")
	omits(t, script(t, 0, "+ .", add, nil), "does not level off")
}

func TestUnexplainedGrowthLeavesNothingCalledNoLeak(t *testing.T) {
	cudatest.Child(t, want{Status: "PASS"}, func(t *testing.T) {
		g := cudatest.Open(t)
		hide := func() { g.Source.Untraced(func() { g.Buffer(16 * MiB) }) }
		r := script(t, 1, "+ - - -", func() { g.Buffer(1) }, hide)
		notes(t, r, "warm-up kept 1 B", "does not level off")
		omits(t, r, "not a leak")
	})
}

// loadLibrary returns a CUlibrary whose code the driver has had to load.
func loadLibrary(g *cudatest.GPU) (library uintptr, launch func()) {
	library = g.Make("cuLibraryLoadData", g.String(cudatest.Kernels), 0, 0, 0, 0, 0, 0)
	return library, func() {
		get := "cuLibraryGetKernel"
		if g.Simulated {
			get = "cuModuleGetFunction"
		}
		g.Launch(g.Make(get, library, g.String("nothing")), 0, 1, 1)
		g.Call("cuCtxSynchronize")
	}
}

func TestLazilyLoadedCode(t *testing.T) {
	g := cudatest.Open(t)
	var unused []func()
	for range 6 {
		library, launch := loadLibrary(g)
		defer g.Call("cuLibraryUnload", library)
		unused = append(unused, launch)
	}
	launchAnother := func() { unused[0](); unused = unused[1:] }

	before := gpumemtest.TakeSnapshot(t)
	once := script(t, 1, "+ .", launchAnother, nil)
	passes(t, once)
	notes(t, once, "of code in 1 module on first use, and keeps it (kept_test.go:", "; not a leak")
	equal(t, "the diff", gpumemtest.Diff(before, gpumemtest.TakeSnapshot(t)), "")

	growing := script(t, 0, "+ + +", launchAnother, nil)
	fails(t, growing, "leaked 3 lazily loaded modules", "code that CUDA loads on first use")
	equal(t, "Leaked", growing.Leaked, 0)

	unloaded := measure(t, func() {
		library, launch := loadLibrary(g)
		launch()
		g.Call("cuLibraryUnload", library)
	}, gpumemtest.Runs(12))
	passes(t, unloaded)
	omits(t, unloaded, "keeps")

	loadAndLaunch := func() { _, launch := loadLibrary(g); launch() }
	fails(t, measure(t, loadAndLaunch, gpumemtest.Runs(3)), "leaked 3 modules on")
	ignore := gpumemtest.IgnoreHandles("github.com/gpumem/gpumem/gpumemtest_test.loadLibrary")
	passes(t, measure(t, loadAndLaunch, gpumemtest.Runs(3), ignore))
}

func TestModulesOfNVIDIAsLibrariesAreKeptUntilTheyGoOnGrowing(t *testing.T) {
	cudatest.Child(t, want{Status: "PASS"}, func(t *testing.T) {
		g := cudatest.Open(t)
		f := loadFramework(t, "libcufft.so.11", g.Driver, g.Context)
		load := func() { f.call("framework_load", g.Driver.Symbol("cuModuleLoadData"), g.String(cudatest.Kernels)) }
		once := measure(t, load)
		passes(t, once)
		notes(t, once, "CUDA loaded 1 module of code on first use")
		fails(t, measure(t, load, gpumemtest.Runs(3)), "leaked 3 modules", "libcufft.so.11")
		passes(t, measure(t, load, gpumemtest.Runs(3), gpumemtest.IgnoreLeak("libcufft.so")))
	})
}

func TestSlabThatWentWithItsContextIsNoGrowth(t *testing.T) {
	g, pool := cudatest.OnlySimulated(t), gpumemtest.NewPool("arena")
	passes(t, measure(t, func() {
		s := slabs{g: g.In(g.NewContext(0)), pool: pool}
		s.take()
		g.Call("cuCtxDestroy_v2", s.g.Context)
	}, gpumemtest.Runs(3)))
}

func TestContextThatEndedIsNeitherKeptNorUnexplained(t *testing.T) {
	pass := want{Status: "PASS"}
	children(t, map[string]scenario{
		"one of its own": {pass, func(t *testing.T, g *cudatest.GPU) {
			r := measure(t, func() { g.Call("cuCtxDestroy_v2", g.NewContext(0)) }, gpumemtest.MaxFootprint(MiB))
			fails(t, r, "MiB for contexts, code and kernel stacks", " 0 B unexplained")
		}},
	})
	t.Run("the primary one", func(t *testing.T) {
		cudatest.Child(t, pass, func(t *testing.T) {
			g := cudatest.OpenBare(t)
			omits(t, measure(t, func() {
				g.Call("cuDevicePrimaryCtxRetain", cuda.Out, 0)
				g.Call("cuDevicePrimaryCtxRelease_v2", 0)
			}), "primary context")
		})
	})
}
