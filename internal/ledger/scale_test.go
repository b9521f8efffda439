package ledger

import (
	"runtime"
	"testing"
	"time"

	"github.com/gpumem/gpumem/internal/goruntime"
)

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func hold(l *Ledger, goroutine, entries int) *Scope {
	c := &Call{Who: whoIs(goroutine), Site: site}
	s := l.Open(c.Who, Config{})
	for i := range entries {
		l.Alloc(c, Plain, uintptr(goroutine<<40+i<<9), 1)
	}
	return s
}

func TestTenMillionPairsAddLittle(t *testing.T) {
	const pairs = 10_000_000
	l, c := New(), &Call{Who: whoIs(0), Site: site}
	s, before := l.Open(c.Who, Config{}), heapInUse()
	for i := range uintptr(pairs) {
		l.Alloc(c, Plain, i, 2)
		l.Free(Plain, i, 0, goruntime.OtherRoot)
	}
	grown := heapInUse() - before
	t.Logf("the heap grew by %d B", grown)
	r := l.Close(s, true)
	if grown > 8<<20 || r.Total.Allocated != (Amount{pairs, 2 * pairs}) || r.Timeline.Events != 2*pairs {
		t.Errorf("the heap grew by %d B for %+v", grown, r.Total)
	}
}

func TestLiveEntryTakesUnder200Bytes(t *testing.T) {
	for _, entries := range []int{20_000, 58_000, 115_000} { // the last two just after the map has grown
		l, before := New(), heapInUse()
		hold(l, 0, entries)
		each := (heapInUse() - before) / int64(entries)
		t.Logf("%d B for each of %d", each, entries)
		runtime.KeepAlive(l)
		if each >= 200 {
			t.Error("that is too much")
		}
	}
}

// BenchmarkScale reports how much longer ten times the live entries take,
// and how much longer a scope takes beside one that holds 100,000.
func BenchmarkScale(b *testing.B) {
	timed := func(f func()) float64 {
		start := time.Now()
		f()
		return float64(time.Since(start))
	}
	leaky := func(entries int) float64 { return timed(func() { l := New(); l.Close(hold(l, 0, entries), true) }) }
	idle, busy := New(), New()
	hold(idle, 1, 0)
	hold(busy, 1, 100_000)
	scopes := func(l *Ledger) float64 {
		return timed(func() {
			for range 1000 {
				l.Close(hold(l, 0, 0), true)
			}
		})
	}
	var few, many, alone, beside float64
	for b.Loop() {
		few, many, alone, beside = few+leaky(10_000), many+leaky(100_000), alone+scopes(idle), beside+scopes(busy)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(many/few, "tenfold-x")
	b.ReportMetric(beside/alone, "beside-x")
}
