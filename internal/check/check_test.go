//go:build linux && cgo

package check_test

import (
	"runtime/metrics"
	"testing"

	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
	"github.com/gpumem/gpumem/internal/verdict"
)

func TestMain(m *testing.M) { cudatest.Main(m) }

func run(plan check.Plan, f func()) *outcome.Outcome {
	plan.Limits, plan.Runs = verdict.NoLeak(), max(plan.Runs, 1)
	c := cudatest.Must(check.Open(plan))
	c.Run(f)
	return c.Finish(true)
}

func TestTraceGivesExactFiguresOfTheMeasuredRuns(t *testing.T) {
	g := cudatest.Open(t)
	size := uintptr(400)
	o := run(check.Plan{Warmup: 1, Runs: 2}, func() { size -= 100; g.Free(g.Alloc(size)) })
	exact := map[outcome.Figure]int64{
		outcome.Peak:       200,
		outcome.Allocs:     1,
		outcome.AllocBytes: 200,
		outcome.Totals:     2,
		outcome.Copied:     0,
	}
	for f, n := range exact {
		if got := o.Figures[f]; got != (outcome.Value{N: n, Most: n}) {
			t.Errorf("figure %d is %+v, want exactly %d", f, got, n)
		}
	}
}

func collections() uint64 {
	sample := []metrics.Sample{{Name: "/gc/cycles/forced:gc-cycles"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func TestGaugeGivesOnlyGrowthAndTakesFewCollections(t *testing.T) {
	cudatest.Child(t, cudatest.Want{Env: []string{"GPUMEM_CUPTI=off"}, Status: "PASS"}, func(t *testing.T) {
		g, before := cudatest.Open(t), collections()
		o := run(check.Plan{}, func() { g.Buffer(64 << 20) })
		leaks, peak := o.Figures[outcome.Leaks], o.Figures[outcome.Peak]
		leaked := verdict.Judge(verdict.NoLeak(), o).Leaked
		if leaked != 64<<20 || leaks.Doubt != nil || peak.Precision != outcome.Unknown {
			t.Errorf("the leaks are %+v and the peak %+v", leaks, peak)
		}
		if n := collections() - before; n > 8 {
			t.Errorf("one leak took %d collections", n)
		}
	})
}

func TestAbandonedCheckLeavesItsLeakToTheOuter(t *testing.T) {
	g := cudatest.Open(t)
	o := run(check.Plan{}, func() {
		inner := cudatest.Must(check.Open(check.Plan{Limits: verdict.NoLeak(), Runs: 1}))
		inner.Run(func() { g.Buffer(7) })
		inner.Abandon()
		inner.Abandon()
	})
	if len(o.Alive) != 1 || o.Alive[0].Bytes != 7 {
		t.Errorf("the survivors are %+v", o.Alive)
	}
}
