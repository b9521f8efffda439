//go:build linux && cgo

package measure

import (
	"errors"
	"fmt"
	"runtime/metrics"
	"testing"

	"github.com/gpumem/gpumem/internal/cudatest"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/verdict"
)

func TestMain(m *testing.M) { cudatest.Main(m) }

func run(plan Plan, f func()) *outcome.Outcome {
	plan.Limits, plan.Runs = verdict.NoLeak(), max(plan.Runs, 1)
	c := cudatest.Must(Open(plan))
	c.Run(f)
	return c.Finish(true)
}

func TestTraceGivesExactFiguresOfTheMeasuredRuns(t *testing.T) {
	g := cudatest.Open(t)
	size := uintptr(400)
	o := run(Plan{Warmup: 1, Runs: 2}, func() { size -= 100; g.Free(g.Alloc(size)) })
	for f, n := range map[outcome.Figure]int64{outcome.Peak: 200, outcome.Allocs: 1, outcome.AllocBytes: 200, outcome.Totals: 2, outcome.Copied: 0} {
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
		o := run(Plan{}, func() { g.Buffer(64 << 20) })
		if leaks, peak := o.Figures[outcome.Leaks], o.Figures[outcome.Peak]; leaks.N != 64<<20 || leaks.Doubt != nil || peak.Precision != outcome.Unknown {
			t.Errorf("the leaks are %+v and the peak %+v", leaks, peak)
		}
		if n := collections() - before; n > 8 {
			t.Errorf("one leak took %d collections", n)
		}
	})
}

func TestAbandonedCheckLeavesItsLeakToTheOuter(t *testing.T) {
	g := cudatest.Open(t)
	o := run(Plan{}, func() {
		inner := cudatest.Must(Open(Plan{Limits: verdict.NoLeak(), Runs: 1}))
		inner.Run(func() { g.Buffer(7) })
		inner.Abandon()
		inner.Abandon()
	})
	if len(o.Survivors) != 1 || o.Survivors[0].Bytes != 7 {
		t.Errorf("the survivors are %+v", o.Survivors)
	}
}

func TestChangedRuntimeIsADoubt(t *testing.T) {
	cudatest.Open(t)
	defer func(was func() []string) { selfTest = was }(selfTest)
	selfTest = func() []string { return []string{"the label hook"} }
	_, err := Open(Plan{})
	if !errors.Is(err, doubt.ErrUnavailable) {
		t.Fatalf("the error is %v", err)
	}
	cudatest.Contains(t, fmt.Sprint(err), "relies on the label hook", "update gpumem")
}
