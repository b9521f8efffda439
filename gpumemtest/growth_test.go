package gpumemtest_test

import (
	"context"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// together runs n checks that are all open when the first does its work.
func together(n int, work func(), opts ...gpumemtest.Option) {
	var opened, done sync.WaitGroup
	opened.Add(n)
	for range n {
		done.Go(func() { _, _ = gpumemtest.Measure(func() { opened.Done(); opened.Wait(); work() }, opts...) })
	}
	done.Wait()
}

// cleanups is a test that only collects its cleanups.
type cleanups struct {
	testing.TB
	all []func()
}

func (c *cleanups) Cleanup(f func()) { c.all = append(c.all, f) }
func (*cleanups) Log(...any)         {}

// onStack calls f on a stack that differs for each number.
func onStack(number int, f func()) {
	switch {
	case number == 0:
		f()
	case number%2 == 0:
		onStack(number/2, f)
	default:
		func() { onStack(number/2, f) }()
	}
}

// slabsThenBlocks is a pool that takes all its slabs at once.
func slabsThenBlocks(g *cudatest.GPU, n int) {
	pool, slabs := gpumemtest.NewPool("eager"), make([]uintptr, n)
	for i := range slabs {
		slabs[i] = g.Alloc(256)
	}
	for _, slab := range slabs {
		pool.Alloc(slab, 16)
		pool.Free(slab)
		g.Free(slab)
	}
}

// BenchmarkGrowth reports how much longer ten times the work takes.
func BenchmarkGrowth(b *testing.B) {
	g := cudatest.Open(b)
	g.Buffer(1)
	shared, pair := sharedWorker(b), func() { g.Free(g.Alloc(1)) }
	pairs := func() {
		for range 10 {
			pair()
		}
	}
	pool := gpumemtest.NewPool("pool")
	// besideSlabs calls f while there are n slabs, with a block in each.
	besideSlabs := func(n int, f func()) {
		slabs := make([]uintptr, n)
		for i := range slabs {
			slabs[i] = g.Alloc(256)
			pool.Alloc(slabs[i], 16)
		}
		f()
		for _, slab := range slabs {
			pool.Free(slab)
			g.Free(slab)
		}
	}
	for _, c := range []struct {
		name string
		n    int
		work func(n int)
	}{
		{"open-checks", 1000, func(n int) { together(n, func() { shared(pair) }) }},
		{"busy-checks", 500, func(n int) { together(n, pairs) }},
		{"headroom-checks", 200, func(n int) { together(n, pairs, gpumemtest.Headroom(gpumemtest.MiB)) }},
		{"leaking-checks", 100, func(n int) { together(n, func() { g.Alloc(1) }, gpumemtest.Grace(0)) }},
		{"owners", 500, func(n int) { // they share a worker, and a tenth of them leak
			var started atomic.Int64
			together(n, func() {
				mine, leaks := gpumemtest.Context(b), started.Add(1)%10 == 0
				for i := range 10 {
					job := pair
					if leaks && i == 0 {
						job = func() { g.Buffer(1) }
					}
					shared(func() { pprof.Do(mine, pprof.Labels(), func(context.Context) { job() }) })
				}
			}, gpumemtest.Grace(0))
		}},
		{"nested-checks", 1000, func(n int) {
			t := &cleanups{TB: b}
			for range n {
				gpumemtest.Check(t)
				pair()
				shared(pair)
			}
			for i := range n {
				t.all[n-1-i]()
			}
		}},
		{"stack-depth", 10_000, func(n int) { recurse(n, pair) }},
		{"slabs", 10_000, func(n int) { measure(b, func() { besideSlabs(n, func() {}) }) }},
		{"slabs-before-their-blocks", 10_000, func(n int) { measure(b, func() { slabsThenBlocks(g, n) }) }},
		{"runs-beside-blocks", 100, func(n int) {
			besideSlabs(100*n, func() {
				for range n {
					measure(b, pair, gpumemtest.Runs(3))
				}
			})
		}},
		{"kept-sites", 400, func(n int) {
			warm := sync.OnceFunc(func() {
				for i := range n {
					onStack(i, func() { g.Buffer(1) })
				}
			})
			measure(b, warm, gpumemtest.Warmup(1), gpumemtest.Runs(3), gpumemtest.Headroom(gpumemtest.MiB))
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			timed := func(n int) time.Duration {
				start := time.Now()
				c.work(n)
				return time.Since(start)
			}
			var few, many time.Duration
			for b.Loop() {
				few, many = few+timed(c.n), many+timed(10*c.n)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(many)/float64(few), "tenfold-x")
			b.ReportMetric(many.Seconds()*1000/float64(b.N), "larger-ms")
		})
	}
}

// BenchmarkPermittedLeak counts the collections that it takes beside other finalizers and 200 MB of heap.
func BenchmarkPermittedLeak(b *testing.B) {
	g, heap := cudatest.Open(b), make([]*int, 25_000_000)
	endlessFinalizers(b)
	before := forcedCollections()
	for b.Loop() {
		measure(b, func() { g.Alloc(uintptr(len(heap) / cap(heap))) }, gpumemtest.MaxLeak(1))
	}
	b.ReportMetric(float64(forcedCollections()-before)/float64(b.N), "collections/op")
}

func BenchmarkPool(b *testing.B) {
	pool, slab := gpumemtest.NewPool("pool"), cudatest.Open(b).Buffer(MiB)
	b.ReportAllocs()
	measure(b, func() {
		for b.Loop() {
			pool.Alloc(slab, KiB)
			pool.Free(slab)
		}
	})
}
