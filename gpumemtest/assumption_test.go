package gpumemtest_test

import (
	"context"
	"reflect"
	"runtime"
	"runtime/pprof"
	"testing"
	"time"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// inChangedGo runs a test in a process in which one of gpumem's assumptions does not hold.
func inChangedGo(t *testing.T, a *goruntime.Assumption, w want, body func(*testing.T, *cudatest.GPU)) {
	cudatest.Child(t, w, func(t *testing.T) {
		a.Fail()
		body(t, cudatest.Open(t))
	})
}

// Whatever else Go changes, a serial test of one goroutine gets a verdict, and the change is named.
func TestChangedGoStillJudgesAPlainTest(t *testing.T) {
	t.Parallel()
	for _, a := range goruntime.Assumptions {
		w := want{Status: "FAIL", Says: []string{"the clean one passed", "leaked 1 B"}}
		switch a {
		case goruntime.GoroutineIDs, goruntime.HeapStaysPut:
			w = want{Status: "SKIP", Omits: []string{"the clean one passed"}}
		case goruntime.FinalizerCounts:
			w = want{Status: "SKIP", Says: []string{"the clean one passed"}}
		}
		if a.Cost != "" {
			w.Says = append(w.Says, "gpumem relies on "+a.Name)
		}
		t.Run(a.Name, func(t *testing.T) {
			inChangedGo(t, a, w, func(t *testing.T, g *cudatest.GPU) {
				gpumemtest.Run(t, func() { g.Free(g.Alloc(2)) }, gpumemtest.MaxPeak(2))
				if !t.Failed() {
					t.Log("the clean one passed")
				}
				gpumemtest.Check(t, gpumemtest.Grace(0))
				g.Alloc(1)
			})
		})
	}
}

func TestChangedGoDoubtsWhatDependsOnTheChange(t *testing.T) {
	t.Parallel()
	doubted := want{Status: "SKIP", Says: []string{"could not measure"}}
	pass, fail := want{Status: "PASS"}, want{Status: "FAIL"}
	panics := want{Status: "FAIL", Exit: 2, Says: []string{"panic: oops"}}
	leavesWorkOut := func(t *testing.T, g *cudatest.GPU) {
		do := worker(t)
		gpumemtest.Run(t, func() { do(func() { g.Alloc(1) }) }, gpumemtest.OwnGoroutines())
	}
	childLeaksPinned := func(t *testing.T, g *cudatest.GPU) {
		leak := func(context.Context) { g.Make("cuMemHostAlloc", 1, 0) }
		block := func() { onGoroutine(func() { pprof.Do(t.Context(), pprof.Labels(), leak) }) }
		gpumemtest.Run(t, block, gpumemtest.OwnGoroutines())
	}
	jobForNoCheck := func(t *testing.T, g *cudatest.GPU) {
		do, ctx := worker(t), gpumemtest.Context(t)
		job := func() { pprof.Do(ctx, pprof.Labels(), func(context.Context) { g.Alloc(1) }) }
		gpumemtest.Run(t, func() { do(job) }, gpumemtest.Grace(0))
	}
	explicitFree := func(t *testing.T, g *cudatest.GPU) {
		gpumemtest.Run(t, func() { g.Free(g.Alloc(1)) }, gpumemtest.ExplicitFree())
	}
	for name, c := range map[string]struct {
		*goruntime.Assumption
		want
		body func(*testing.T, *cudatest.GPU)
	}{
		"a check on a goroutine counts for the outer": {goruntime.Labels, doubted, func(t *testing.T, g *cudatest.GPU) {
			gpumemtest.Run(t, func() {
				onGoroutine(func() { _, _ = gpumemtest.Measure(func() { g.Free(g.Alloc(2)) }) })
			}, gpumemtest.MaxPeak(1))
		}},
		"a subtest after the label is lost": {goruntime.Creators, doubted, func(t *testing.T, g *cudatest.GPU) {
			gpumemtest.Check(t)
			pprof.Do(context.Background(), pprof.Labels(), func(context.Context) {
				t.Run("sub", func(*testing.T) { g.Alloc(1) })
			})
		}},
		"a subtest that loses its label": {goruntime.Creators, doubted, func(t *testing.T, g *cudatest.GPU) {
			gpumemtest.Check(t)
			t.Run("sub", func(t *testing.T) {
				pprof.Do(t.Context(), pprof.Labels(), func(context.Context) {})
				g.Alloc(1)
			})
		}},
		"a counter may await a finalizer": {goruntime.FinalizerCounts, doubted, func(t *testing.T, _ *cudatest.GPU) {
			var count int64
			gpumemtest.Run(t, func() { count++ }, gpumemtest.Counter("count", func() int64 { return count }))
		}},
		"left out, without creators":    {goruntime.Creators, doubted, leavesWorkOut},
		"left out, without ids in C":    {goruntime.GoroutineRecord, doubted, leavesWorkOut},
		"left out, without a census":    {goruntime.GoroutineList, doubted, leavesWorkOut},
		"pinned, without creators":      {goruntime.Creators, doubted, childLeaksPinned},
		"pinned, without a census":      {goruntime.GoroutineList, doubted, childLeaksPinned},
		"pinned, and queued":            {goruntime.CgoCalls, doubted, childLeaksPinned},
		"another's job, without labels": {goruntime.Labels, doubted, jobForNoCheck},
		"another's job, queued":         {goruntime.CgoCalls, doubted, jobForNoCheck},
		"a finalizer's root":            {goruntime.FinalizerRoots, doubted, explicitFree},
		"a goroutine's root":            {goruntime.GoroutineRoots, doubted, explicitFree},
		"finalizers still get their time": {goruntime.FinalizerCounts, pass, func(t *testing.T, g *cudatest.GPU) {
			gpumemtest.Run(t, func() { abandon(g, 1) })
		}},
		"a finalizer may use a worker": {goruntime.FinalizerCounts, doubted, func(t *testing.T, g *cudatest.GPU) {
			do := worker(t)
			gpumemtest.Run(t, func() {
				runtime.AddCleanup(new(*int), func(address uintptr) { do(func() { g.Free(address) }) }, g.Alloc(1))
			}, gpumemtest.ExplicitFree(), gpumemtest.Grace(0))
		}},
		"a leak that may be ignored": {goruntime.CgoCalls, doubted, func(t *testing.T, g *cudatest.GPU) {
			gpumemtest.Run(t, func() { g.Alloc(1) }, gpumemtest.IgnoreLeak("some.Function"), gpumemtest.Grace(0))
		}},
		"but a goroutine's leak needs no label": {goruntime.CgoCalls, fail, func(t *testing.T, g *cudatest.GPU) {
			gpumemtest.Run(t, func() { onGoroutine(func() { g.Alloc(1) }) }, gpumemtest.Grace(0))
		}},
		"a leak that may replace a cache": {goruntime.CgoCalls, doubted, func(t *testing.T, g *cudatest.GPU) {
			var cache uintptr
			gpumemtest.Run(t, func() {
				if cache == 0 {
					cache = g.Alloc(1)
					return
				}
				g.Free(cache)
				g.Alloc(1)
			}, gpumemtest.Warmup(1), gpumemtest.Grace(0))
		}},
		"any test may be parallel": {goruntime.ParallelFlag, doubted, func(t *testing.T, g *cudatest.GPU) {
			do := worker(t)
			gpumemtest.Run(t, func() { do(func() { g.Buffer(1) }) }, gpumemtest.Grace(0))
		}},
		"but an ended goroutine is its own": {goruntime.ParallelFlag, fail, func(t *testing.T, g *cudatest.GPU) {
			gpumemtest.Run(t, func() { onGoroutine(func() { g.Alloc(1) }) }, gpumemtest.Grace(0))
		}},
		"parallel subtests of a block": {goruntime.SubtestList, doubted, func(t *testing.T, g *cudatest.GPU) {
			gpumemtest.Run(t, func() {
				onGoroutine(func() { t.Run("sub", func(t *testing.T) { t.Parallel(); g.Alloc(1) }) })
			})
		}},
		"a doubt loses no panic": {goruntime.PanicFrames, panics, func(t *testing.T, g *cudatest.GPU) {
			gpumemtest.Check(t, gpumemtest.MaxCopied(0))
			launchEditedGraph(g)
			panic("oops")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c.Says = append([]string{"gpumem relies on " + c.Name}, c.Says...)
			inChangedGo(t, c.Assumption, c.want, c.body)
		})
	}
}

// In this Go, Parallel leaves the test's start as it was, so a test that has gone on looks paused.
func TestCheckNoticesThatItsTestOnlyLookedPaused(t *testing.T) {
	says := []string{"SKIP: " + t.Name() + "/resumed", "gpumem relies on " + goruntime.TestPauses.Name}
	cudatest.Child(t, want{Status: "PASS", Says: says}, func(t *testing.T) {
		g, do := cudatest.Open(t), worker(t)
		t.Run("resumed", func(t *testing.T) {
			start := (*time.Time)(reflect.ValueOf(t).Elem().FieldByName("start").Addr().UnsafePointer())
			first := *start
			gpumemtest.Check(t)
			t.Parallel()
			*start = first
			do(func() { g.Alloc(1) })
		})
	})
}

// Some are tested only by a check, and some only by a garbage collection.
func TestEveryAssumptionHoldsAfterACheck(t *testing.T) {
	cudatest.Child(t, want{Status: "PASS", Omits: []string{"gpumem relies on"}}, func(t *testing.T) {
		g := cudatest.Open(t)
		gpumemtest.Run(t, func() { abandon(g, 1) })
		for _, a := range goruntime.Broken() {
			t.Errorf("%s does not hold", a.Name)
		}
	})
}
