//go:build linux && cgo

package gpumemtest_test

import (
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// besideAnother has a shared worker do a job while the checks of two parallel subtests are open.
func besideAnother(t *testing.T, job func(), first, second options) {
	do := worker(t)
	var open, done sync.WaitGroup
	open.Add(2)
	done.Add(1)
	for name, opts := range map[string]options{"first": first, "second": second} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			gpumemtest.Check(t, append(opts, gpumemtest.Grace(0))...)
			open.Done()
			open.Wait()
			if name == "first" {
				do(job)
				done.Done()
			}
			done.Wait()
		})
	}
}

func TestLeakWithoutAnOwnerFailsThePackage(t *testing.T) {
	two := []string{"-test.parallel=2"}
	const report = "gpumem: leaked 3 KiB in 1 allocation"
	once := func(t *testing.T, output string) { equal(t, "the reports", strings.Count(output, report), 1) }
	failed := want{
		Flags: two, Status: "PASS", Exit: 1, Then: once, Omits: []string{"--- FAIL"},
		Says: []string{"unowned_test.go:", "it may belong to any of", "/first and ", "-parallel 1"},
	}
	underMain, twice, noRoot := failed, failed, failed
	underMain.Env = []string{"SUITE_OPTIONS=no grace"}
	twice.Flags = []string{"-test.parallel=2", "-test.count=2"}
	twice.Then = func(t *testing.T, output string) { equal(t, "the reports", strings.Count(output, report), 2) }
	noRoot.Status, noRoot.Omits = "FAIL", nil
	passed := want{Flags: two, Status: "PASS", Omits: []string{"gpumem: leaked"}}

	grew := want{Status: "PASS", Exit: 1, Says: []string{"gpumem: leaked 20 MiB in 5 allocations", "a pool's slabs"}}
	grewUnderMain := grew
	grewUnderMain.Env = underMain.Env
	gauged := want{Env: withoutCUPTI, Flags: two, Status: "FAIL", Says: []string{"memory grew by 64 MiB"}}
	growSlabs := func(limit gpumemtest.Bytes) func(*testing.T, *cudatest.GPU) {
		return func(t *testing.T, g *cudatest.GPU) {
			s, do := slabs{g: g, pool: gpumemtest.NewPool("arena")}, worker(t)
			defer openElsewhere(func() {})()
			t.Run("", func(t *testing.T) {
				gpumemtest.Run(t, func() { do(s.add) },
					gpumemtest.Warmup(1), gpumemtest.Runs(5), gpumemtest.Grace(0), gpumemtest.MaxLeak(limit))
			})
		}
	}
	passedUnderMain := passed
	passedUnderMain.Env = underMain.Env
	unmeasured := passed
	unmeasured.Says = []string{"has changed"}
	gaugeDoubts := want{Env: withoutCUPTI, Flags: two, Status: "SKIP"}
	leaks := func(first, second options) func(*testing.T, *cudatest.GPU) {
		return func(t *testing.T, g *cudatest.GPU) { besideAnother(t, func() { g.Alloc(3 * KiB) }, first, second) }
	}
	most := func(bytes gpumemtest.Bytes) options { return options{gpumemtest.MaxLeak(bytes)} }
	ignore := options{gpumemtest.IgnoreLeak("github.com/gpumem/gpumem/gpumemtest_test.worker.func1")}
	children(t, map[string]scenario{
		"and no test":           {failed, leaks(nil, nil)},
		"once under CheckMain":  {underMain, leaks(nil, nil)},
		"in each pass":          {twice, leaks(nil, nil)},
		"past both limits":      {failed, leaks(most(KiB), most(KiB))},
		"not within their sum":  {passed, leaks(most(2*KiB), most(KiB))},
		"not if one permits it": {passed, leaks(nil, most(3*KiB))},
		"not if one ignores it": {passed, leaks(ignore, nil)},
		"however much it ignores": {passed, func(t *testing.T, g *cudatest.GPU) {
			besideAnother(t, func() {
				g.Alloc(1)
				for range 100 { // more than a check lists
					g.Alloc(1)
				}
			}, ignore, ignore)
		}},
		"nor if a wrapper took the verdict": {passed, func(t *testing.T, g *cudatest.GPU) {
			do, closeOther := worker(t), openElsewhere(func() {}, gpumemtest.Grace(0))
			defer closeOther()
			gpumemtest.Run(recorder{t, new(truth)}, func() { do(func() { g.Alloc(1) }) }, gpumemtest.Grace(0))
		}},
		"nor a warm-up's cache": {passed, func(t *testing.T, g *cudatest.GPU) {
			do, fill := worker(t), sync.OnceFunc(func() { g.Alloc(1) })
			defer openElsewhere(func() {}, gpumemtest.Grace(0))()
			t.Run("", func(t *testing.T) {
				gpumemtest.Run(t, func() { do(fill) }, gpumemtest.Warmup(1), gpumemtest.Grace(0))
			})
		}},
		"nor what a background goroutine holds at the end": {passed, func(t *testing.T, g *cudatest.GPU) {
			owner := new(*int)
			t.Cleanup(func() { owner = nil })
			freeAndTakeAnother := func(address uintptr) { g.Alloc(1); g.Free(address) }
			besideAnother(t, func() { runtime.AddCleanup(owner, freeAndTakeAnother, g.Alloc(KiB)) }, nil, nil)
		}},
		"in gauge mode, a check around them": {gauged, func(t *testing.T, g *cudatest.GPU) {
			gpumemtest.Check(t, gpumemtest.Grace(0))
			besideAnother(t, func() { g.Alloc(64 * MiB) }, nil, nil)
		}},
		"which doubts if one of them may permit it": {gaugeDoubts, func(t *testing.T, g *cudatest.GPU) {
			gpumemtest.Check(t, gpumemtest.Grace(0))
			besideAnother(t, func() { g.Alloc(64 * MiB) }, nil, most(1))
		}},
		"or says why it could not tell": {unmeasured, func(t *testing.T, g *cudatest.GPU) {
			owner := new(*int) // which the last reclaim finds
			runtime.AddCleanup(owner, (*goruntime.Assumption).Fail, goruntime.HeapStaysPut)
			debug.SetGCPercent(-1)
			t.Cleanup(func() { owner = nil })
			leaks(nil, nil)(t, g)
		}},
		"only what a check in doubt may own": {failed, func(t *testing.T, g *cudatest.GPU) {
			do, closeOne, closeTwo := worker(t), openElsewhere(func() {}), openElsewhere(func() {})
			do(func() { g.Alloc(1) })
			closeOne()
			closeTwo()
			leaks(nil, nil)(t, g)
		}},
		"slabs that go on growing":        {grew, growSlabs(0)},
		"and those under CheckMain":       {grewUnderMain, growSlabs(0)},
		"unless their check permits them": {passedUnderMain, growSlabs(20 * MiB)},
		"not if it is freed later": {passed, func(t *testing.T, g *cudatest.GPU) {
			besideAnother(t, func() { g.Buffer(3 * KiB) }, nil, nil)
		}},
		"nor by a finalizer": {passed, func(t *testing.T, g *cudatest.GPU) {
			owner := new(*int)
			t.Cleanup(func() { owner = nil })
			besideAnother(t, func() { runtime.AddCleanup(owner, g.Free, g.Alloc(3*KiB)) }, nil, nil)
		}},
		"whatever other tests have permitted": {failed, func(t *testing.T, g *cudatest.GPU) {
			for _, opts := range []options{most(GiB), nil} {
				t.Run("", func(t *testing.T) { leaks(opts, nil)(t, g) })
			}
		}},
		"or the last test, if Go has no root": {noRoot, func(t *testing.T, g *cudatest.GPU) {
			goruntime.TestParents.Fail()
			leaks(nil, nil)(t, g)
		}},
		"not what replaced a warm-up's": {passed, func(t *testing.T, g *cudatest.GPU) {
			do, closeOther := worker(t), openElsewhere(func() {})
			defer closeOther()
			var buffer uintptr
			replace := func() { g.Free(buffer); buffer = g.Alloc(3 * KiB) }
			t.Run("", func(t *testing.T) {
				gpumemtest.Run(t, func() { do(replace) }, gpumemtest.Warmup(1), gpumemtest.Grace(0))
			})
		}},
		"nor what only Measure saw": {passed, func(t *testing.T, g *cudatest.GPU) {
			do, closeOther := worker(t), openElsewhere(func() {}, gpumemtest.Grace(0))
			defer closeOther()
			_, err := gpumemtest.Measure(func() { do(func() { g.Alloc(3 * KiB) }) }, gpumemtest.Grace(0))
			couldNotMeasure(t, err, "may belong to any of")
		}},
	})
}

func TestLeakWithoutAnOwnerFailsAFuzzTargetsInput(t *testing.T) {
	cudatest.OnlySimulated(t)
	t.Parallel()
	m := cudatest.NewModule(t, map[string]string{"model_test.go": `package model
import ("sync"; "testing"; "github.com/gpumem/gpumem/cudaglue"; "github.com/gpumem/gpumem/gpumemtest")
var jobs = make(chan func())
func init() { go func() { for job := range jobs { job() } }() }
func FuzzIt(f *testing.F) {
	c := cudaglue.ForTest(f)
	var open, done sync.WaitGroup
	open.Add(2); done.Add(2); f.Add(1); f.Add(2)
	f.Fuzz(func(t *testing.T, n int) {
		t.Parallel()
		gpumemtest.Check(t, gpumemtest.Grace(0))
		open.Done(); open.Wait()
		jobs <- func() { c.Alloc(8); done.Done() }
		done.Wait()
	})
}`})
	output, status := m.Run(nil, "go", "test", "-parallel=2")
	equal(t, "the status", status, 1)
	cudatest.Contains(t, output, "gpumem: leaked 16 B", "it may belong to any of FuzzIt/seed#0")
}
