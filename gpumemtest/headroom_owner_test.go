//go:build linux && cgo

package gpumemtest_test

import (
	"context"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestAnotherTestNeverSeesAHeadroom(t *testing.T) {
	g := cudatest.Open(t)
	older := g.Alloc(64 * MiB)
	var seen gpumemtest.Bytes
	opened, goOn := make(chan struct{}), make(chan struct{})
	var done sync.WaitGroup
	done.Go(func() {
		measure(t, func() { close(opened); <-goOn; seen, _ = card(g) }, eightFree)
	})
	<-opened
	seesTheRealCard(t, g)
	g.Free(older)
	g.Buffer(MiB)
	close(goOn)
	done.Wait()
	equal(t, "what the block saw free", seen, 8*MiB)
}

func TestHeadroomAndWorkers(t *testing.T) {
	g := cudatest.Open(t)
	do, native := worker(t), callsFrom(t, g, "on_thread")
	passes(t, measure(t, func() {
		do(func() { equal(t, "whether a worker's job fits", fits(g, 9*MiB), false) })
		free, _ := native("cuMemGetInfo_v2", cuda.Out, cudatest.Ref(g, new(uint64)))
		equal(t, "what a native thread sees free", free, 8*MiB)
		_, result := native("cuMemAlloc_v2", cuda.Out, 9*MiB)
		equal(t, "a native thread's result", result, cuda.OutOfMemory)
	}, eightFree))
	r := measure(t, func() { do(func() { seesTheRealCard(t, g) }) }, eightFree, gpumemtest.OwnGoroutines())
	notes(t, r, "2 calls from goroutines or threads that this check leaves out saw the real card")

	older := g.Alloc(MiB)
	for _, job := range []func(){
		func() { fits(g, 1) },
		func() { card(g) },
		func() { g.Free(older) },
		func() { seesTheRealCard(t, g) },
	} {
		closeOther, closeSmall := openElsewhere(func() {}), openElsewhere(func() {}, eightFree)
		do(job)
		couldNotMeasure(t, closeSmall().err, "Headroom: some calls may belong to any of several tests", "Context(t)")
		equal(t, "the other's error", closeOther().err, nil)
	}

	t.Run("a labelled job", func(t *testing.T) {
		closeOther := openElsewhere(func() {})
		t.Cleanup(func() { closeOther() })
		gpumemtest.Check(t, eightFree)
		ctx := gpumemtest.Context(t)
		do(func() { pprof.Do(ctx, pprof.Labels(), func(context.Context) { freeIs(t, g, 8*MiB) }) })
	})
}

func TestHeadroomOfAPausedTestIsInNoDoubt(t *testing.T) {
	cudatest.Child(t, want{Status: "PASS", Omits: []string{"could not measure"}}, func(t *testing.T) {
		g := cudatest.Open(t)
		do := worker(t)
		closeFirst, closeSecond := openElsewhere(func() {}), openElsewhere(func() {})
		t.Run("paused", func(t *testing.T) {
			gpumemtest.Check(t, eightFree)
			t.Parallel()
			freeIs(t, g, 8*MiB)
		})
		do(func() { seesTheRealCard(t, g) })
		closeFirst()
		closeSecond()
	})
}

func TestFreeingAnotherChecksMemory(t *testing.T) {
	g := cudatest.Open(t)
	do := worker(t)
	var first, second uintptr
	defer openElsewhere(func() { first, second = g.Alloc(16*MiB), g.Alloc(16*MiB) })()
	passes(t, measure(t, func() {
		do(func() { g.Free(first) })
		freeIs(t, g, 8*MiB)
		g.Free(second)
		freeIs(t, g, 24*MiB)
	}, eightFree))
}

func TestGoroutinesCannotShareTheLastOfAHeadroom(t *testing.T) {
	g := cudatest.OnlySimulated(t)
	address := new(uintptr)
	passes(t, measure(t, func() {
		meanwhile := func() { equal(t, "whether a second fits", fits(g, 6*MiB), false) }
		inMidCall(g, meanwhile, "cuMemAlloc_v2", cudatest.Ref(g, address), 6*MiB)
		g.Free(*address)
	}, eightFree))

	var fitted atomic.Int32
	passes(t, measure(t, func() {
		var done sync.WaitGroup
		for range 8 {
			done.Go(func() {
				for range 200 {
					if fits(g, MiB) {
						fitted.Add(1)
					}
				}
			})
		}
		done.Wait()
	}, eightFree))
	equal(t, "how many fitted, with room for all", fitted.Load(), 1600)
}

func TestHeadroomDoubtsAnAllocationThatWasUnderWay(t *testing.T) {
	g := cudatest.OnlySimulated(t)
	address := new(uintptr)
	var closeSmall func() verdict
	inMidCall(g, func() { closeSmall = openElsewhere(func() {}, eightFree) },
		"cuMemAlloc_v2", cudatest.Ref(g, address), 9*MiB)
	g.Free(*address)
	couldNotMeasure(t, closeSmall().err, "Headroom: an allocation that did not fit succeeded")
}
