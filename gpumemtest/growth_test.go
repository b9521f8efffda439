package gpumemtest_test

import (
	"sync"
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

// BenchmarkGrowth reports how much longer ten times the work takes.
func BenchmarkGrowth(b *testing.B) {
	g := cudatest.Open(b)
	g.Buffer(1)
	shared, pair := sharedWorker(b), func() { g.Free(g.Alloc(1)) }
	for _, c := range []struct {
		name string
		n    int
		work func(n int)
	}{
		{"open-checks", 1000, func(n int) { together(n, func() { shared(pair) }) }},
		{"leaking-checks", 100, func(n int) { together(n, func() { g.Alloc(1) }, gpumemtest.Grace(0)) }},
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
