package gpumemtest_test

import (
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestBudgetsAreInclusiveAndTheWorstRunCounts(t *testing.T) {
	g := cudatest.Open(t)
	block := func() func() {
		run := 0
		return func() {
			held := g.Alloc(100)
			run++
			if run == 2 {
				g.Free(g.Alloc(20))
				g.Free(g.Alloc(30))
			}
			g.Free(held)
		}
	}
	for _, c := range []struct {
		enough, tight gpumemtest.Option
		says          string
	}{
		{gpumemtest.MaxPeak(130), gpumemtest.MaxPeak(129), "held 130 B at the peak; MaxPeak is 129 B"},
		{gpumemtest.MaxAllocs(3), gpumemtest.MaxAllocs(2), "allocations was 3 in the worst of 3 runs; MaxAllocs is 2"},
		{
			gpumemtest.MaxAllocBytes(150), gpumemtest.MaxAllocBytes(149),
			"allocated 150 B in the worst of 3 runs; MaxAllocBytes is 149 B",
		},
	} {
		passes(t, measure(t, block(), gpumemtest.Runs(3), c.enough))
		r := measure(t, block(), gpumemtest.Runs(3), c.tight)
		fails(t, r, c.says)
		equal(t, "Allocs", r.Allocs, 5)
		equal(t, "Allocated", r.Allocated, 350)
	}
}

func TestOlderMemoryLowersNoPeak(t *testing.T) {
	g := cudatest.Open(t)
	older := g.Alloc(1000)
	r := measure(t, func() { g.Free(older); g.Free(g.Alloc(10)) })
	equal(t, "Peak", r.Peak, 10)
}

func TestAllocsPerRunIsTheTrueMean(t *testing.T) {
	g := cudatest.Open(t)
	calls := 0
	mean := gpumemtest.AllocsPerRun(t, 100, func() {
		calls++
		if calls%4 == 1 {
			g.Free(g.Alloc(1))
		}
	})
	equal(t, "the mean", mean, 0.25)
	equal(t, "the number of calls", calls, 101)
}

func TestBenchmarkLeavesOutTheSetUp(t *testing.T) {
	g := cudatest.Open(t)
	result := testing.Benchmark(func(b *testing.B) {
		defer g.Free(g.Alloc(MiB))
		gpumemtest.Benchmark(b, func() {
			g.Free(g.Alloc(100))
			g.Free(g.Alloc(300))
		})
	})
	for unit, value := range map[string]float64{"gpu-B/op": 400, "gpu-allocs/op": 2, "gpu-peak-B": 300} {
		equal(t, unit, result.Extra[unit], value)
	}
}

func TestBytesString(t *testing.T) {
	for bytes, text := range map[gpumemtest.Bytes]string{
		0: "0 B", 12: "12 B", 8000: "8000 B", 3 * MiB: "3 MiB", 1.5 * GiB: "1.5 GiB", -2 * KiB: "-2 KiB",
		3*MiB + 1: "3 MiB (3145729 B)",
	} {
		equal(t, "the text", bytes.String(), text)
	}
}
