package check

import (
	"testing"
	"time"

	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/verdict"
)

// Plan is what to measure, and how.
type Plan struct {
	verdict.Limits
	Name         string
	Test         *goruntime.Test // nil if it has none
	TB           testing.TB      // the same, as the user passed it
	WholeSuite   bool            // the block is all of a package's tests
	WholeTest    bool            // the command added it to a top-level test
	ToTheEnd     bool            // it lasts until the end of its test, and gives no Report
	EndsWorker   bool            // under -fuzz, it ends when a worker is told to exit
	Grace        time.Duration
	Warmup, Runs int
	Hooks        []func()
	Counters     []Counter
}

// Counter reads a library's own count.
type Counter struct {
	Name string
	Read func() int64
}

// NewPlan returns the plan of a check without options.
func NewPlan() Plan { return Plan{Limits: verdict.NoLeak(), Runs: 1, Grace: 500 * time.Millisecond} }

// SetTest makes the plan that of a test's next check. Its options must have been applied.
func (p *Plan) SetTest(t testing.TB) {
	p.Name, p.Test, p.TB = t.Name(), goruntime.TestOf(t), t
	if p.Baseline {
		p.Record = nextRecord(t)
	}
}

// watchesKernels reports whether the check has DeviceHeap or Traffic.
func (p *Plan) watchesKernels() bool { return p.Asks(outcome.HeapLeaks) || p.Asks(outcome.Traffic) }

// limitsWork reports whether the check has a limit on copies or launches, which a library may have queued.
func (p *Plan) limitsWork() bool { return p.Asks(outcome.Copied) || p.watchesKernels() }

func (p *Plan) needs() outcome.Needs {
	givesReport := !p.ToTheEnd && !p.OnlyCounts
	return outcome.Needs{
		Details:       p.limitsWork() || p.Asks(outcome.FootprintPeak) || p.TakesNoStrays() || givesReport,
		Footprint:     p.Asks(outcome.FootprintPeak),
		PermitsLeaks:  p.Ignores() || p.Max[outcome.Leaks] > 0,
		ProcessGrowth: !p.OnlyCounts && !p.WholeTest,
	}
}

// scopeConfig describes the check to the ledger. gauged says that the source is the gauge.
func (p *Plan) scopeConfig(gauged bool) ledger.Config {
	config := ledger.Config{
		Name: p.Name, Main: p.WholeSuite, WholeTest: p.WholeTest, OwnGoroutines: p.OwnGoroutines, Streams: p.Streams,
		LeaksOnly: p.ToTheEnd && p.OnlyLeaks() && !p.WholeTest, Overlap: gauged,
		ManyRuns: p.Runs >= ledger.TellingRuns, LimitsPinned: p.Asks(outcome.PinnedPeak),
	}
	if p.Test != nil { // or the interface would hold a nil pointer
		config.Test = p.Test
	}
	if p.TakesNoStrays() {
		config.Older = census()
		config.SomeOlder = goruntime.LatestCensus()
	}
	return config
}
