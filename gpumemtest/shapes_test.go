package gpumemtest_test

import (
	"context"
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestShapes(t *testing.T) {
	says := func(status ...string) []string {
		for i := range status {
			status[i] += " ("
		}
		return status
	}
	children(t, map[string]scenario{
		"a paused test": {
			want{
				Status: "FAIL",
				Says:   says("PASS: TestShapes/a_paused_test/paused", "FAIL: TestShapes/a_paused_test/serial"),
			},
			func(t *testing.T, g *cudatest.GPU) {
				shared := worker(t)
				t.Run("paused", func(t *testing.T) { gpumemtest.Check(t, gpumemtest.MaxAllocs(0)); t.Parallel() })
				t.Run("serial", func(t *testing.T) { gpumemtest.Check(t); shared(func() { g.Alloc(1) }) })
			},
		},
		"Run around parallel subtests": {
			want{Status: "SKIP", Says: []string{"started parallel subtests"}},
			func(t *testing.T, g *cudatest.GPU) {
				gpumemtest.Run(t, func() { t.Run("a", func(t *testing.T) { t.Parallel(); g.Alloc(1) }) })
			},
		},
		"Run around a group of them": {
			want{Status: "FAIL", Says: []string{"leaked 1 B"}},
			func(t *testing.T, g *cudatest.GPU) {
				gpumemtest.Run(t, func() {
					t.Run("group", func(t *testing.T) { t.Run("a", func(t *testing.T) { t.Parallel(); g.Alloc(1) }) })
				})
			},
		},
		"an unchecked neighbour": {
			want{Flags: []string{"-test.parallel=2"}, Status: "PASS", Omits: []string{"SKIP"}},
			func(t *testing.T, g *cudatest.GPU) {
				turn, back := make(chan int), make(chan int)
				t.Run("sweep", func(t *testing.T) {
					t.Parallel()
					defer close(turn)
					block := func() { turn <- 1; <-back; buffers(g, 1, 1, forget)() }
					gpumemtest.FailEachAlloc(t, block, gpumemtest.MaxAllocs(1))
				})
				t.Run("plain", func(t *testing.T) {
					t.Parallel()
					onGoroutine(func() {
						for range turn {
							g.Alloc(2)
							back <- 1
						}
					})
				})
			},
		},
	})
}

func TestLateFreeGetsItsGrace(t *testing.T) {
	g := cudatest.Open(t)
	var freed sync.WaitGroup
	late := func() {
		address := g.Alloc(1)
		freed.Add(1)
		time.AfterFunc(50*time.Millisecond, func() { g.Free(address); freed.Done() })
	}
	for _, opts := range []options{nil, {gpumemtest.ExplicitFree()}} {
		r := gpumemtest.Run(t, late, append(opts, gpumemtest.Grace(time.Hour))...)
		equal(t, "Finalized", r.Finalized, 0)
	}
	gpumemtest.Run(t, late)

	// None of these may wait.
	hour, cached := gpumemtest.Grace(time.Hour), uintptr(0)
	gpumemtest.Run(t, func() { g.Alloc(1) }, hour, gpumemtest.MaxLeak(1))
	gpumemtest.Run(t, func() { fillPlain(g) }, hour, gpumemtest.IgnoreLeak(ownPackage+"fillPlain"))
	gpumemtest.Run(t, func() { g.Free(cached); cached = g.Alloc(1) }, hour, gpumemtest.Warmup(1))
	equal(t, "AllocsPerRun", gpumemtest.AllocsPerRun(t, 1, func() { g.Buffer(1) }), 1)
	freed.Wait()
}

func TestFreeWhenTheTestsContextEnds(t *testing.T) {
	g := cudatest.Open(t)
	gpumemtest.Check(t, gpumemtest.ExplicitFree(), gpumemtest.Grace(time.Minute))
	address := g.Alloc(1)
	context.AfterFunc(t.Context(), func() { time.Sleep(5 * time.Millisecond); g.Free(address) })
}

const ownPackage = "github.com/gpumem/gpumem/gpumemtest_test."

func fillPlain(g *cudatest.GPU) { g.Alloc(1) }

func fillGeneric[T any](g *cudatest.GPU, _ T) { g.Alloc(1) }

func fillDeep(g *cudatest.GPU) { recurse(200, func() { g.Alloc(1) }) }

func branch(g *cudatest.GPU, depth int) {
	if depth == 0 {
		g.Free(g.Alloc(1))
		return
	}
	branch(g, depth-1)
	branch(g, depth-1)
}

func TestIgnoreLeakFindsEveryFunction(t *testing.T) {
	g := cudatest.Open(t)
	g.Buffer(1)
	equal(t, "Allocs", measure(t, func() { branch(g, 15) }).Allocs, 1<<15) // more sites than are cached
	for name, block := range map[string]func(){
		"fillPlain":        func() { fillPlain(g) },
		"fillGeneric":      func() { fillGeneric(g, 1) },
		"fillGeneric[...]": func() { fillGeneric(g, "") },
		"fillDeep":         func() { recurse(200, func() { fillDeep(g) }) },
	} {
		passes(t, measure(t, block, gpumemtest.IgnoreLeak(ownPackage+name)))
		fails(t, measure(t, block), "leaked 1 B", "shapes_test.go")
	}
}

func forcedCollections() uint64 {
	sample := []metrics.Sample{{Name: "/gc/cycles/forced:gc-cycles"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// endlessFinalizers has a finalizer queued at every collection, as other tests' garbage would.
func endlessFinalizers(t testing.TB) {
	var stop atomic.Bool
	t.Cleanup(func() { stop.Store(true) })
	var rearm func(**int)
	rearm = func(p **int) {
		if !stop.Load() {
			runtime.SetFinalizer(p, rearm)
		}
	}
	rearm(new(*int))
}

func TestPermittedLeakTakesFewCollections(t *testing.T) {
	g := cudatest.Open(t)
	endlessFinalizers(t)
	before := forcedCollections()
	gpumemtest.Run(t, func() { g.Alloc(1) }, gpumemtest.MaxLeak(1))
	equal(t, "the number of collections", forcedCollections()-before, 3)
}

func TestFailEachAllocCoversEverySiteInAnyOrder(t *testing.T) {
	g := cudatest.Open(t)
	for name, sizeOf := range map[string]func(i, run int) uintptr{
		"the order varies": func(i, run int) uintptr { return uintptr((i+run)%4 + 1) },
		"the sizes vary":   func(i, run int) uintptr { return uintptr(4*run + i + 1) },
	} {
		run, failed := 0, map[uintptr]bool{}
		gpumemtest.FailEachAlloc(t, func() {
			defer func() { run++ }()
			for i := range 4 {
				address, err := g.Try("cuMemAlloc_v2", cuda.Out, sizeOf(i, run))
				g.Free(address)
				if err != nil {
					failed[sizeOf(i, run)%4] = true
				}
			}
		})
		equal(t, "the error paths taken when "+name, len(failed), 4)
	}
}

func TestFuzzingWorkersReportTheirLeaks(t *testing.T) {
	cudatest.OnlySimulated(t)
	t.Parallel()
	m := cudatest.NewModule(t, map[string]string{"model_test.go": `package model
import ("os"; "testing"; "time"; "github.com/gpumem/gpumem/cudaglue"; "github.com/gpumem/gpumem/gpumemtest")
func TestMain(m *testing.M) { if os.Getenv("FORM") == "main" { gpumemtest.CheckMain(m, gpumemtest.Grace(time.Minute)) }; m.Run() }
func FuzzIt(f *testing.F) {
	if os.Getenv("FORM") == "target" { gpumemtest.Check(f, gpumemtest.Grace(time.Minute)) }
	c := cudaglue.ForTest(f); if os.Getenv("CLEAR") != "" { os.Clearenv(); os.Setenv("GPUMEM_DEVICE", "sim") }
	f.Fuzz(func(t *testing.T, n int) { if p, _ := c.Alloc(8); os.Getenv("LEAK") == "" { c.Free(p) } })
}`})
	if output, status := m.Run(nil, "go", "test", "-c"); status != 0 {
		t.Fatal(output)
	}
	for _, form := range []string{"FORM=main", "FORM=target"} {
		for leak, wantStatus := range map[string]int{"LEAK=": 0, "LEAK=1": 1} {
			output, status := m.Run([]string{form, leak}, "./model.test",
				"-test.run=^$", "-test.fuzz=It", "-test.fuzztime=20x", "-test.fuzzcachedir="+t.TempDir())
			equal(t, "the status with "+form+" "+leak, status, wantStatus)
			if status == 1 {
				cudatest.Contains(t, output, "gpumem: leaked", "model_test.go:7", "waited only 500ms")
			}
		}
		output, _ := m.Run([]string{form, "CLEAR=1"}, "./model.test",
			"-test.v", "-test.run=^$", "-test.fuzz=It", "-test.fuzztime=20x", "-test.fuzzcachedir="+t.TempDir())
		cudatest.Contains(t, output, "a cleared environment")
	}
}
