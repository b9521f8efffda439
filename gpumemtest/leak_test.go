package gpumemtest_test

import (
	"encoding/json"
	"fmt"
	"runtime"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestOneByteLeakNamesItsLine(t *testing.T) {
	g := cudatest.Open(t)
	older := g.Alloc(64 * MiB)
	var line string
	r := measure(t, func() {
		g.Free(older)
		line = nextLine()
		g.Alloc(1)
	})
	fails(t, r, "leaked 1 B in 1 allocation on device 0 ("+g.Driver.Name(0)+")", "+ 1 B", "cuMemAlloc", line)
	equal(t, "Leaked", r.Leaked, 1)
	equal(t, "Method", r.Method, gpumemtest.Ledger)
	equal(t, "Resolution", r.Resolution, 1)
	equal(t, "Simulated", r.Simulated, g.Simulated)
	if len(r.Leaks) != 1 || fmt.Sprint("leak_test.go:", r.Leaks[0].Stack[0].Line) != line {
		t.Errorf("the leaks are %+v, want one at %s", r.Leaks, line)
	}
}

func TestFreedMemoryIsAPeakAndNoLeak(t *testing.T) {
	g := cudatest.Open(t)
	r := gpumemtest.Run(t, func() { g.Free(g.Alloc(4e9)) })
	equal(t, "Leaked", r.Leaked, 0)
	equal(t, "Peak", r.Peak, 4e9)
	equal(t, "Allocs", r.Allocs, 1)
}

func TestCleanBlockCollectsNoGarbage(t *testing.T) {
	g, hooks := cudatest.Open(t), 0
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	gpumemtest.Run(t, func() { g.Free(g.Alloc(1)) }, gpumemtest.ReclaimWith(func() { hooks++ }))
	runtime.ReadMemStats(&after)
	equal(t, "the count of forced collections", after.NumForcedGC, before.NumForcedGC)
	equal(t, "the calls of the hook, which runs before the block", hooks, 1)
}

func TestMaxLeakPermitsBytesButNoHandle(t *testing.T) {
	g := cudatest.Open(t)
	leak := func() { g.Alloc(100) }
	allowed := measure(t, leak, gpumemtest.MaxLeak(100))
	passes(t, allowed)
	equal(t, "Leaked", allowed.Leaked, 100)
	fails(t, measure(t, leak, gpumemtest.MaxLeak(99)), "leaked 100 B", "MaxLeak is 99 B")
	fails(t, measure(t, leak, gpumemtest.MaxLeak(100), gpumemtest.Runs(2)), "leaked 200 B")
	fails(t, measure(t, func() { g.Stream() }, gpumemtest.MaxLeak(GiB)), "1 stream", "never handles")
}

func fillCache(g *cudatest.GPU) { g.Alloc(7) }

func TestIgnoreLeakNeedsTheFullName(t *testing.T) {
	g := cudatest.Open(t)
	ignore := gpumemtest.IgnoreLeak("github.com/gpumem/gpumem/gpumemtest_test.fillCache")
	passes(t, measure(t, func() { fillCache(g) }, ignore))
	fails(t, measure(t, func() { fillCache(g); g.Alloc(1) }, ignore), "leaked 1 B")
	fails(t, measure(t, func() { fillCache(g) }, gpumemtest.IgnoreLeak("fillCache")), "leaked 7 B")
}

func TestInnerChecksCountOutsideButAreJudgedOnce(t *testing.T) {
	g := cudatest.Open(t)
	outer := measure(t, func() {
		held := g.Alloc(1000)
		gpumemtest.Run(t, func() { g.Alloc(10) }, gpumemtest.MaxLeak(10))
		g.Free(held)
	})
	passes(t, outer)
	equal(t, "Allocs", outer.Allocs, 2)
	equal(t, "Peak", outer.Peak, 1010)
	fails(t, measure(t, func() { measure(t, func() { g.Alloc(10) }) }), "leaked 10 B")
	fails(t, measure(t, func() { gpumemtest.AllocsPerRun(t, 1, func() { g.Alloc(10) }) }), "leaked 10 B")
	fails(t, measure(t, func() { fails(t, measure(t, func() { g.Alloc(10) })) }, gpumemtest.MaxLeak(9)), "leaked 10 B")
}

func TestEarlyReturnAfterAFailedAllocation(t *testing.T) {
	g := cudatest.Open(t)
	var line string
	r := measure(t, func() {
		line = nextLine()
		first := g.Alloc(4 * KiB)
		second, err := g.Try("cuMemAlloc_v2", cuda.Out, 1<<50)
		if err != nil {
			return
		}
		g.Free(first)
		g.Free(second)
	})
	fails(t, r, "leaked 4 KiB in 1 allocation", line)
	equal(t, "Allocs", r.Allocs, 1)
}

func TestFailedFreeIsShownBesideItsLeak(t *testing.T) {
	g := cudatest.Open(t)
	var line string
	r := measure(t, func() {
		address := g.Alloc(4 * KiB)
		line = nextLine()
		if _, err := g.Try("cuMemFree_v2", address+256); err == nil {
			t.Error("the driver freed the inside of an allocation")
		}
	})
	fails(t, r, "leaked 4 KiB", "cuMemFree at "+line+" failed with CUDA_ERROR_INVALID_VALUE")
	wrongFree := func() { _, _ = g.Try("cuMemFreeHost", g.Alloc(1)) }
	fails(t, measure(t, wrongFree), "leaked 1 B", "cuMemFreeHost at ", "Fix the call")
}

func TestTeardownExcusesHandlesButNoMemory(t *testing.T) {
	g := cudatest.Open(t)
	inContext := func(work func(*cudatest.GPU)) func() {
		return func() {
			own := g.In(g.NewContext(0))
			work(own)
			g.In(0).Call("cuCtxDestroy_v2", own.Context)
		}
	}
	passes(t, measure(t, inContext(func(own *cudatest.GPU) {
		own.Free(own.Alloc(5))
		own.Make("cuStreamCreate", 0)
		own.Make("cuEventCreate", 0)
		own.Make("cuModuleLoadData", own.String(cudatest.Kernels))
	})))
	r := measure(t, inContext(func(own *cudatest.GPU) { own.Alloc(5) }))
	fails(t, r, "leaked 5 B in 1 allocation", "released only by context teardown")
	equal(t, "TornDown", len(r.Leaks) == 1 && r.Leaks[0].TornDown, true)
}

func TestThreadKeepsItsContextAndNeedsNone(t *testing.T) {
	g := cudatest.Open(t)
	bare := g.In(0)
	runtime.LockOSThread() // and never unlocked, so that the thread ends with the test
	bare.Call("cuCtxSetCurrent", g.Context)
	block := func(free bool) func() {
		return func() {
			bare.Call("cuCtxSetCurrent", g.Context)
			if address := bare.Alloc(9); free {
				bare.Free(address)
			}
			bare.Call("cuCtxSetCurrent", 0)
		}
	}
	passes(t, measure(t, func() {}))
	equal(t, "the current context", bare.Make("cuCtxGetCurrent"), g.Context)
	passes(t, measure(t, block(true)))
	fails(t, measure(t, block(false)), "leaked 9 B")
	equal(t, "the current context", bare.Make("cuCtxGetCurrent"), 0)
}

func TestAnotherProcessChangesNoVerdict(t *testing.T) {
	hold := cudatest.Neighbour(t)
	g := cudatest.Open(t)
	before := gpumemtest.TakeSnapshot(t)
	passes(t, measure(t, func() { hold(3 * GiB) }))
	equal(t, "the diff", gpumemtest.Diff(before, gpumemtest.TakeSnapshot(t)), "")
	fails(t, measure(t, func() { g.Alloc(1); hold(0) }), "leaked 1 B")
}

func TestReportIsPlainData(t *testing.T) {
	g := cudatest.Open(t)
	kernel := g.Kernel(cudatest.Kernels, "nothing")
	r := measure(t, func() { g.Alloc(3); g.Launch(kernel, 0, 1, 1) })
	back := throughJSON(t, r)
	equal(t, "the difference", cmp.Diff(r, back), "")
	fails(t, back, "leaked 3 B")
}

func throughJSON[T any](t *testing.T, value T) (back T) {
	t.Helper()
	text, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(text, &back)
	}
	if err != nil {
		t.Fatal(err)
	}
	return back
}
