package gpumemtest_test

import (
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestWorkspaceKeptFromTheFirstCall(t *testing.T) {
	g := cudatest.Open(t)
	library := func() func() {
		var workspace uintptr
		return func() {
			if workspace == 0 {
				workspace = g.Buffer(3 * MiB)
			}
		}
	}
	fails(t, measure(t, library()), "leaked 3 MiB", "Warmup(1)")
	fails(t, measure(t, library(), gpumemtest.Runs(3)), "grew once in 3 runs")
	warm := measure(t, library(), gpumemtest.Warmup(1))
	passes(t, warm)
	notes(t, warm, "warm-up kept 3 MiB in 1 allocation", "one-time cost")
	equal(t, "Allocs", warm.Allocs, 0)
	outer := measure(t, func() { gpumemtest.Run(t, library(), gpumemtest.Warmup(1)) }, gpumemtest.MaxAllocs(0))
	passes(t, outer)
	notes(t, outer, "warm-up kept 3 MiB")
}

func TestWarmupExcusesNoLeakThatGrows(t *testing.T) {
	g := cudatest.Open(t)
	r := measure(t, func() { g.Alloc(10) }, gpumemtest.Warmup(2), gpumemtest.Runs(3))
	fails(t, r, "leaked 30 B in 3 allocations", "grows every run")
}

func TestBufferThatEachRunReplaces(t *testing.T) {
	g := cudatest.Open(t)
	replacing := func(step uintptr) func() {
		buffer, size := uintptr(0), uintptr(100)
		return func() {
			g.Free(buffer)
			buffer, size = g.Alloc(size), size+step
		}
	}
	steady := measure(t, replacing(0), gpumemtest.Warmup(1), gpumemtest.Runs(3))
	passes(t, steady)
	equal(t, "Peak", steady.Peak, 100)
	fails(t, measure(t, replacing(1), gpumemtest.Warmup(1), gpumemtest.Runs(3)), "leaked 3 B")
	block := replacing(0)
	block()
	fails(t, measure(t, block), "leaked 100 B")
}

func TestReplacedBufferMayTakeAnotherWayThroughC(t *testing.T) {
	g := cudatest.Open(t)
	var buffer uintptr
	twins := []string{"cuMemAllocAsync", "cuMemAllocAsync_ptsz"}
	passes(t, measure(t, func() {
		g.Free(buffer)
		buffer, twins = g.Make(twins[0], 100, 0), twins[1:]
	}, gpumemtest.Warmup(1)))
}

func TestOffsetIsForOneSiteOnceAndOnlyAfterTheWarmup(t *testing.T) {
	g := cudatest.Open(t)
	// In a script, a allocates on one line, b on another, and f frees the last buffer.
	for _, c := range []struct {
		warmup, run string
		leaked      gpumemtest.Bytes
	}{{"a", "fa", 0}, {"a", "faa", 10}, {"a", "fb", 10}, {"af", "a", 10}} {
		var last uintptr
		scripts := []string{c.warmup, c.run}
		r := measure(t, func() {
			for _, step := range scripts[0] {
				switch step {
				case 'a':
					last = g.Alloc(10)
				case 'b':
					last = g.Alloc(10)
				default:
					g.Free(last)
				}
			}
			scripts = scripts[1:]
		}, gpumemtest.Warmup(1))
		equal(t, "what leaked in "+c.run+" after "+c.warmup, r.Leaked, c.leaked)
	}
}

func TestWarmupCopiesAreNotCharged(t *testing.T) {
	g := cudatest.Open(t)
	buffer, host, size := g.Buffer(8), cudatest.Ref(g, new(int64)), uintptr(8)
	r := measure(t, func() { g.Call("cuMemcpyHtoD_v2", buffer, host, size); size = 1 }, gpumemtest.Warmup(1))
	equal(t, "Copies", r.Copies, copies(1, 0, 0))
}

func TestStrayThatMayBeAWarmupsIsNoFailure(t *testing.T) {
	g := cudatest.Open(t)
	older, closeOther := worker(t), openElsewhere(func() {})
	var cache uintptr
	_, err := gpumemtest.Measure(func() {
		if cache == 0 {
			older(func() { cache = g.Buffer(1) })
		}
	}, gpumemtest.Warmup(1))
	couldNotMeasure(t, err, "may belong to any of")
	other := closeOther()
	passes(t, other.Report)
	couldNotMeasure(t, other.err, "may belong to any of")
}
