package gpumemtest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/pprof"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func onGoroutine(f func()) {
	var done sync.WaitGroup
	done.Go(f)
	done.Wait()
}

type verdict struct {
	gpumemtest.Report
	err error
}

// openElsewhere opens a check on a new goroutine. Called outside any check, that one is unrelated to all.
func openElsewhere(first func(), opts ...gpumemtest.Option) (closeIt func() verdict) {
	opened, closing, closed := make(chan struct{}), make(chan struct{}), make(chan verdict)
	go func() {
		r, err := gpumemtest.Measure(func() { first(); close(opened); <-closing }, opts...)
		closed <- verdict{r, err}
	}()
	<-opened
	return func() verdict { close(closing); return <-closed }
}

func couldNotMeasure(t *testing.T, err error, says ...string) {
	t.Helper()
	if !errors.Is(err, gpumemtest.ErrUnavailable) {
		t.Errorf("the error is %v, want ErrUnavailable", err)
		return
	}
	cudatest.Contains(t, err.Error(), says...)
}

func TestOwnWorkIsRecognised(t *testing.T) {
	g := cudatest.Open(t)
	leak := func() { g.Alloc(1) }
	for name, block := range map[string]func(){
		"a grandchild": func() { onGoroutine(func() { onGoroutine(leak) }) },
		"a subtest":    func() { t.Run("sub", func(*testing.T) { leak() }) },
		"under pprof.Do": func() {
			pprof.Do(context.Background(), pprof.Labels("a", "b"), func(context.Context) { leak() })
		},
	} {
		closeOther := openElsewhere(func() {})
		r := measure(t, block, gpumemtest.OwnGoroutines())
		equal(t, "what leaked in "+name, r.Leaked, 1)
		if other := closeOther(); other.err != nil || other.Allocs != 0 {
			t.Errorf("%s reached another check: %+v", name, other)
		}
	}
}

func TestFreeOnAnotherThreadSettles(t *testing.T) {
	g := cudatest.Open(t)
	older := worker(t)
	passes(t, measure(t, func() {
		address := g.Alloc(1)
		older(func() { g.Free(address) })
	}, gpumemtest.OwnGoroutines(), gpumemtest.ExplicitFree()))
}

func TestStrayGoesToTheOnlyCheck(t *testing.T) {
	g := cudatest.Open(t)
	older := worker(t)
	timer := func(f func()) {
		done := make(chan struct{})
		time.AfterFunc(0, func() { f(); close(done) })
		<-done
	}
	for _, elsewhere := range []func(func()){older, timer} {
		block := func() { elsewhere(func() { g.Alloc(1) }) }
		r := measure(t, block)
		fails(t, r, "leaked 1 B", "a stray")
		equal(t, "Stray", len(r.Leaks) == 1 && r.Leaks[0].Stray, true)
		r = measure(t, block, gpumemtest.OwnGoroutines())
		passes(t, r)
		notes(t, r, "left out 1 B in 1 allocation", "Context(t)")
	}
}

func TestStrayGoesToTheCreatorOfItsStreamOrContext(t *testing.T) {
	g := cudatest.Open(t)
	older := worker(t)
	closeOther := openElsewhere(func() {})
	fails(t, measure(t, func() {
		stream := g.Make("cuStreamCreate", 0)
		older(func() { g.Make("cuMemAllocAsync", 1, stream) })
		g.Call("cuStreamDestroy_v2", stream)
	}), "leaked 1 B")
	fails(t, measure(t, func() {
		own := g.In(g.NewContext(0))
		older(func() { own.Alloc(2) })
		g.In(0).Call("cuCtxDestroy_v2", own.Context)
	}), "leaked 2 B")
	other := closeOther()
	equal(t, "the other's error", other.err, nil)
	passes(t, other.Report)
}

func TestSleepingBlockReadsZero(t *testing.T) {
	g := cudatest.Open(t)
	older, mine, theirs := worker(t), g.Stream(), g.Stream()
	block := func() { older(func() { g.Make("cuMemAllocAsync", 100, theirs) }) }
	for _, option := range (options{gpumemtest.OwnGoroutines(), gpumemtest.OnlyStream(mine)}) {
		r := measure(t, block, option, gpumemtest.MaxAllocs(0), gpumemtest.MaxPeak(0))
		passes(t, r)
		equal(t, "Allocated", r.Allocated, 0)
	}
	fails(t, measure(t, block, gpumemtest.OnlyStream(theirs)), "leaked 100 B")
}

func TestOnlyStreamNarrowsBudgetsButNotLeaks(t *testing.T) {
	g := cudatest.Open(t)
	stream := g.Stream()
	block := func() {
		g.Free(g.Alloc(1000))
		g.Call("cuMemFreeAsync", g.Make("cuMemAllocAsync", 10, stream), stream)
	}
	equal(t, "Peak", measure(t, block, gpumemtest.OnlyStream(stream)).Peak, 10)
	fails(t, measure(t, func() { g.Alloc(1) }, gpumemtest.OnlyStream(stream)), "leaked 1 B")
	rows := []gpumemtest.StreamRow{{Allocs: 1, Allocated: 1000}, {Stream: stream, Allocs: 1, Allocated: 10}}
	equal(t, "the difference in rows", cmp.Diff(rows, measure(t, block).Streams), "")
}

func TestStrayAmongSeveralChecksIsADoubt(t *testing.T) {
	g := cudatest.Open(t)
	older := worker(t)
	closeOther := openElsewhere(func() {})
	temporary := func() { older(func() { g.Free(g.Alloc(10)) }) }
	passes(t, measure(t, temporary, gpumemtest.MaxPeak(10), gpumemtest.Runs(2)))
	notes(t, measure(t, temporary), "not exact: Peak, Allocs, Allocated and Pinned, only a lower bound")
	buffer, host := g.Buffer(8), cudatest.Ref(g, new(int64))
	for says, option := range map[string]gpumemtest.Option{
		"MaxPeak":      gpumemtest.MaxPeak(9),
		"MaxAllocs":    gpumemtest.MaxAllocs(0),
		"MaxCopied":    gpumemtest.MaxCopied(7),
		"ExplicitFree": gpumemtest.ExplicitFree(),
	} {
		job := func() { abandon(g, 10); g.Call("cuMemcpyHtoD_v2", buffer, host, 8) }
		_, err := gpumemtest.Measure(func() { older(job) }, option)
		couldNotMeasure(t, err, says, "OwnGoroutines")
	}
	first, err := gpumemtest.Measure(func() { older(func() { g.Alloc(1) }) })
	couldNotMeasure(t, err, "1 B in 1 allocation", "may belong to any of")
	passes(t, first)
	couldNotMeasure(t, closeOther().err, "1 B in 1 allocation", "gpumemtest.Context(t)")
}

func TestStraysLeaveCountsInDoubt(t *testing.T) {
	amongStrays := func(count func(t *testing.T, f func())) scenario {
		skips := want{Status: "SKIP", Says: []string{"may belong to any of several tests"}}
		return scenario{skips, func(t *testing.T, g *cudatest.GPU) {
			older := worker(t)
			openElsewhere(func() {})
			count(t, func() { older(func() { g.Free(g.Alloc(1)) }) })
		}}
	}
	children(t, map[string]scenario{
		"AllocsPerRun":  amongStrays(func(t *testing.T, f func()) { gpumemtest.AllocsPerRun(t, 1, f) }),
		"FailEachAlloc": amongStrays(func(t *testing.T, f func()) { gpumemtest.FailEachAlloc(t, f) }),
	})
}

func TestGoroutineThatOutlivesAnInnerCheckFallsToTheOuter(t *testing.T) {
	g := cudatest.Open(t)
	fails(t, measure(t, func() {
		var late func(func())
		gpumemtest.Run(t, func() { late = worker(t) })
		late(func() { g.Alloc(1) })
	}, gpumemtest.OwnGoroutines()), "leaked 1 B")
}

func TestInnerCheckThatIsStillOpenHidesNoLeak(t *testing.T) {
	g := cudatest.Open(t)
	var closeInner func() verdict
	fails(t, measure(t, func() { closeInner = openElsewhere(func() { g.Alloc(1) }) }), "leaked 1 B")
	fails(t, closeInner().Report, "leaked 1 B")
}

func TestStreamThatTwoChecksNameIsADoubt(t *testing.T) {
	g := cudatest.Open(t)
	older, stream := worker(t), g.Stream()
	closeOther := openElsewhere(func() {}, gpumemtest.OnlyStream(stream))
	_, err := gpumemtest.Measure(func() {
		older(func() {
			pair := func() { g.Call("cuMemFreeAsync", g.Make("cuMemAllocAsync", 1, stream), stream) }
			equal(t, "Go allocations for each pair", testing.AllocsPerRun(100, pair), 0)
			g.Make("cuMemAllocAsync", 1, stream)
		})
	}, gpumemtest.OnlyStream(stream))
	couldNotMeasure(t, err, "may belong to any of")
	couldNotMeasure(t, closeOther().err, "may belong to any of")
}

func TestAnotherTestsGoroutineIsNeverOurs(t *testing.T) {
	g := cudatest.Open(t)
	closeOther := openElsewhere(func() {})
	g.Alloc(1)
	equal(t, "Allocs", closeOther().Allocs, 0)
}

func TestWorkerThatOneCheckStartsMayWorkForAnother(t *testing.T) {
	g := cudatest.Open(t)
	var shared func(func())
	closeStarter := openElsewhere(func() { shared = worker(t) }, gpumemtest.MaxPeak(1))
	_, err := gpumemtest.Measure(func() { shared(func() { g.Alloc(2) }) }, gpumemtest.MaxPeak(1), gpumemtest.Grace(0))
	couldNotMeasure(t, err, "leaks: 2 B", "MaxPeak")
	starter := closeStarter()
	passes(t, starter.Report)
	couldNotMeasure(t, starter.err, "leaks: 2 B", "MaxPeak")
}

func leakOnNewGoroutine(g *cudatest.GPU) { onGoroutine(func() { g.Alloc(2) }) }

func TestGoroutineThatHasEndedWorkedOnlyForItsCheck(t *testing.T) {
	g := cudatest.Open(t)
	closeOther := openElsewhere(func() {}, gpumemtest.MaxAllocs(0))
	fails(t, measure(t, func() { leakOnNewGoroutine(g) }, gpumemtest.MaxPeak(1)), "leaked 2 B", "MaxPeak is 1 B")
	other := closeOther()
	equal(t, "the other's error", other.err, nil)
	passes(t, other.Report)
}

func TestHandlersOfASharedServerStayInDoubt(t *testing.T) {
	g := cudatest.Open(t)
	var server func(func())
	closeStarter := openElsewhere(func() { server = worker(t) })
	_, err := gpumemtest.Measure(func() { server(func() { leakOnNewGoroutine(g) }) }, gpumemtest.Grace(0))
	couldNotMeasure(t, err, "leaks: 2 B")
	passes(t, closeStarter().Report)
}

func TestOuterChecksWorkerAndStreamCountForTheInner(t *testing.T) {
	g := cudatest.Open(t)
	gpumemtest.Check(t)
	shared, stream := worker(t), g.Stream()
	fails(t, measure(t, func() { shared(func() { g.Free(g.Alloc(MiB)) }) }, gpumemtest.MaxPeak(KiB)), "held 1 MiB")
	onStream := func() { shared(func() { g.Call("cuMemFreeAsync", g.Make("cuMemAllocAsync", 1, stream), stream) }) }
	equal(t, "AllocsPerRun", gpumemtest.AllocsPerRun(t, 3, onStream), 1)
}

func TestContextClaimsASharedWorkersJob(t *testing.T) {
	g := cudatest.Open(t)
	older, closeOther := worker(t), openElsewhere(func() {}, gpumemtest.MaxAllocs(0))
	job := func() {
		ctx := gpumemtest.Context(t)
		older(func() { pprof.Do(ctx, pprof.Labels(), func(context.Context) { g.Alloc(1) }) })
	}
	fails(t, measure(t, job), "leaked 1 B")
	fails(t, measure(t, job, gpumemtest.OwnGoroutines()), "leaked 1 B")
	job() // for no check
	other := closeOther()
	equal(t, "the other's error", other.err, nil)
	passes(t, other.Report)
}

func TestLostLabelHidesNothing(t *testing.T) {
	g := cudatest.Open(t)
	older, leak := worker(t), func() { g.Alloc(1) }
	dropLabel := func() { pprof.Do(t.Context(), pprof.Labels("a", "b"), func(context.Context) {}) }
	for _, opts := range []options{nil, {gpumemtest.OwnGoroutines()}} {
		fails(t, measure(t, func() { dropLabel(); onGoroutine(leak) }, opts...), "leaked 1 B")
		fails(t, measure(t, func() { onGoroutine(func() { dropLabel(); leak() }) }, opts...), "leaked 1 B")
		fails(t, measure(t, func() {
			dropLabel()
			t.Run("a", func(t *testing.T) { t.Run("b", func(*testing.T) { leak() }) })
		}, opts...), "leaked 1 B")
	}
	_, err := gpumemtest.Measure(func() { dropLabel(); older(leak) }, gpumemtest.OwnGoroutines())
	couldNotMeasure(t, err, "replaced this check's profiler label")
	leakHandle := func() { g.Make("cuStreamCreate", 0) }
	_, err = gpumemtest.Measure(func() { dropLabel(); older(leakHandle) }, gpumemtest.OwnGoroutines())
	couldNotMeasure(t, err, "replaced this check's profiler label")
}

// With this many goroutines, not every check learns which are older than itself.
func TestLostLabelHidesNothingAmongManyGoroutines(t *testing.T) {
	cudatest.Child(t, want{Status: "PASS"}, func(t *testing.T) {
		g, older := cudatest.Open(t), worker(t)
		for range 5000 {
			go func() { <-t.Context().Done() }()
		}
		own := options{gpumemtest.OwnGoroutines(), gpumemtest.Grace(0)}
		leak := func(context.Context) { g.Alloc(1) }
		block := func() { onGoroutine(func() { pprof.Do(t.Context(), pprof.Labels("a", "b"), leak) }) }
		fails(t, measure(t, block, own...), "leaked 1 B")
		for {
			goruntime.CheapCensus() // this uses up the ration
			passes(t, measure(t, func() { older(func() { g.Alloc(1) }) }, own...))
			r, err := gpumemtest.Measure(block, own...)
			if r.Err() == nil { // or else the ration came back in time
				couldNotMeasure(t, err, "cannot tell whether that was before the check")
				return
			}
		}
	})
}

func TestOnlyStreamNeedsALiveStream(t *testing.T) {
	g := cudatest.Open(t)
	_, err := gpumemtest.Measure(func() {}, gpumemtest.OnlyStream(12345))
	cudatest.Contains(t, fmt.Sprint(err), "0x3039", "no")
	if !g.Simulated {
		return // only the simulator hands a handle out again for sure
	}
	older := worker(t)
	older(runtime.LockOSThread)
	var stream, again uintptr
	renew := func() { g.Call("cuStreamDestroy_v2", stream); again = g.Make("cuStreamCreate", 0) }
	older(func() { again = g.Make("cuStreamCreate", 0) })
	for range 100 {
		stream = again
		job := func() { renew(); g.Make("cuMemAllocAsync", 1, again) }
		r := measure(t, func() { older(job) }, gpumemtest.OnlyStream(stream), gpumemtest.MaxAllocs(0))
		passes(t, r)
		if again == stream {
			return
		}
	}
	t.Error("the handle was never reused")
}

func TestOfParallelTestsExactlyTheLeakingOnesFail(t *testing.T) {
	const tests = 32
	w := want{Flags: []string{"-test.parallel=32"}, Status: "FAIL"}
	for i := 1; i <= tests; i++ {
		status := "PASS"
		if i%3 == 0 {
			status = "FAIL"
			w.Says = append(w.Says, fmt.Sprintf("gpumem: leaked %d B in 1 allocation", i))
		}
		w.Says = append(w.Says, fmt.Sprintf("--- %s: %s/%d ", status, t.Name(), i))
	}
	cudatest.Child(t, w, func(t *testing.T) {
		g := cudatest.Open(t)
		var allOpen sync.WaitGroup
		allOpen.Add(tests)
		for i := 1; i <= tests; i++ {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				gpumemtest.Check(t, gpumemtest.MaxAllocs(21), gpumemtest.MaxPeak(gpumemtest.Bytes(i)))
				t.Parallel()
				allOpen.Done()
				allOpen.Wait()
				for range 20 {
					onGoroutine(func() { g.Free(g.Alloc(uintptr(i))) })
				}
				if i%3 == 0 {
					g.Alloc(uintptr(i))
				}
			})
		}
	})
}

// A test that has called Parallel waits until all serial ones have ended, so a worker's leak meanwhile is theirs.
func TestPausedTestDoesNotCountAsRunning(t *testing.T) {
	w := want{Status: "FAIL", Says: []string{"leaked 1 B"}, Omits: []string{"could not measure"}}
	w.Then = func(t *testing.T, output string) {
		cudatest.Contains(t, output, "PASS: "+t.Name()+"/paused", "FAIL: "+t.Name()+"/serial")
	}
	cudatest.Child(t, w, func(t *testing.T) {
		g, do := cudatest.Open(t), worker(t)
		t.Run("paused", func(t *testing.T) {
			gpumemtest.Check(t)
			t.Parallel()
		})
		t.Run("serial", func(t *testing.T) {
			gpumemtest.Check(t, gpumemtest.Grace(0))
			do(func() { g.Alloc(1) })
		})
	})
}
