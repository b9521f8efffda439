// Package measure drives a check: it opens a scope, runs the block, reclaims, and gathers the outcome.
package measure

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/device"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/reclaim"
	"github.com/gpumem/gpumem/internal/source"
	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/testinfo"
	"github.com/gpumem/gpumem/internal/verdict"
)

// Plan is what to measure, and how.
type Plan struct {
	verdict.Limits
	Name         string
	Test         *testinfo.Test
	WholeSuite   bool
	ToTheEnd     bool // it lasts until the end of its test, and gives no Report
	Grace        time.Duration
	Warmup, Runs int
	Hooks        []func()
	Counters     []Counter
}

func (p *Plan) needsLaunches() bool {
	return p.Asks(outcome.Copied) || p.Asks(outcome.HeapLeaks) || p.Asks(outcome.Traffic)
}

// Counter reads a library's own count.
type Counter struct {
	Name string
	Read func() int64
}

// Check is one open check. Its methods are for one goroutine at a time.
type Check struct {
	plan    Plan
	device  *device.Device
	scope   *ledger.Scope
	watch   source.Watch
	kernels *kernelWatch
	restore func()
	outcome outcome.Outcome

	counterDoubt          *doubt.Doubt
	subtests              int // that were parallel when it opened
	labelLost, hookFailed bool

	peeked, leaking bool // what failing last found
	peekedAt        uint64
}

// Open starts a check on the calling goroutine. The caller must Finish or Abandon it.
func Open(plan Plan) (*Check, error) {
	d, err := Device()
	if err != nil {
		return nil, err
	}
	for _, stream := range plan.Streams {
		if d.Source.CatchUp(); d.Fallback == nil && !d.OlderContext && !d.Ledger.HasStream(stream) {
			return nil, fmt.Errorf("OnlyStream: %#x is no live stream; pass the handle of one that has been created and not yet destroyed", stream)
		}
	}
	c := &Check{plan: plan, device: d, restore: func() {}, subtests: plan.Test.ParallelSubtests()}
	c.outcome = outcome.Outcome{
		Simulated: d.Simulated, WholeSuite: plan.WholeSuite, Warmed: plan.Warmup > 0, DeviceName: d.Driver.Name, ErrorName: d.Driver.ErrorName,
	}
	config := ledger.Config{
		Name: plan.Name, Main: plan.WholeSuite, OwnGoroutines: plan.OwnGoroutines, Streams: plan.Streams,
		LeaksOnly: plan.ToTheEnd && plan.OnlyLeaks(), Overlap: d.Fallback != nil,
	}
	if plan.Test != nil {
		config.Test = plan.Test
	}
	picky := plan.OwnGoroutines || len(plan.Streams) > 0
	if picky && runtime.NumGoroutine() <= manyGoroutines {
		config.Older = stack.TakeCensus()
	}
	d.Source.CatchUp()
	c.scope = d.Ledger.Open(stack.Me(), config)
	c.watch = d.Source.Watch(c.scope, source.Needs{
		Details:   plan.needsLaunches() || plan.Asks(outcome.RealPeak) || picky || !plan.ToTheEnd && !plan.OnlyCounts,
		Footprint: plan.Asks(outcome.RealPeak),
		Real:      !plan.OnlyCounts,
	})
	if !plan.WholeSuite {
		c.restore = stack.SetLabel(c.scope.Label())
	}
	return c, nil
}

// Run calls f for the warm-up and then for the measured runs.
func (c *Check) Run(f func()) {
	c.device.Ledger.WarmUp(c.scope, c.plan.Warmup > 0)
	// One line calls f for both, so that an allocation has the same stack in both.
	for run := -c.plan.Warmup; run < c.plan.Runs; run++ {
		if run == 0 {
			c.Begin()
		} else if run > 0 {
			c.watch.NextRun()
			c.device.Ledger.NextRun(c.scope)
		}
		f()
	}
}

// Begin starts the first measured run, for a caller that does not use Run.
func (c *Check) Begin() {
	l := c.device.Ledger
	if c.plan.Warmup+len(c.plan.Hooks)+len(c.plan.Counters) > 0 {
		l.WarmUp(c.scope, true)
		c.reclaimBefore(c.plan.Warmup > 0)
		c.watch.EndWarmup()
		c.device.Source.CatchUp()
		l.WarmUp(c.scope, false)
	}
	for _, counter := range c.plan.Counters {
		before := c.read(counter)
		c.outcome.Counters = append(c.outcome.Counters, outcome.Counter{Name: counter.Name, Before: before, After: before})
	}
	if orderer, can := c.device.Source.(source.Orderer); can && (c.plan.Asks(outcome.HeapLeaks) || c.plan.Asks(outcome.Traffic)) {
		c.kernels = c.watchKernels(orderer)
	}
	c.watch.NextRun()
	l.NextRun(c.scope)
}

// fault notes an error once, however often it is met.
func (c *Check) fault(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			c.fault(each)
		}
	} else if err != nil && !slices.ContainsFunc(c.outcome.Faults, func(known outcome.Fault) bool { return known.Err.Error() == err.Error() }) {
		c.outcome.Faults = append(c.outcome.Faults, outcome.Fault{Err: err, OnDevice: cuda.Code(err) != 0})
	}
}

func (c *Check) read(counter Counter) (value int64) {
	err := reclaim.Guard("counter "+counter.Name, func() { value = counter.Read() })
	if raised, ok := errors.AsType[doubt.Raised](err); ok {
		c.counterDoubt = raised.Doubt
	} else {
		c.fault(err)
	}
	return value
}

// Finish reclaims and closes the check. If the outcome is going to be judged,
// checks around this one leave its leaks alone.
func (c *Check) Finish(judged bool) *outcome.Outcome {
	defer c.Abandon() // a hook may end the goroutine
	c.labelLost = !c.plan.WholeSuite && !strings.HasPrefix(stack.Label(), c.scope.Label())
	c.reclaimAfter()
	c.close(true, judged)
	c.addDoubts()
	if c.device.Simulated {
		_, err := device.Open() // the block may have loaded a real driver
		c.fault(err)
	}
	return &c.outcome
}

// Abandon closes the check without an outcome, unless it is closed already.
func (c *Check) Abandon() {
	if c.scope != nil {
		c.close(false, false)
	}
}

func (c *Check) close(wanted, judged bool) {
	if c.kernels != nil {
		c.kernels.finish(wanted)
	}
	c.restore()
	c.scope = nil
	c.fault(c.watch.Close(&c.outcome, judged))
}
