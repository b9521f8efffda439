// Package measure drives a check: it opens a scope, runs the block, reclaims, and gathers the outcome.
package measure

import (
	"slices"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/device"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/reclaim"
	"github.com/gpumem/gpumem/internal/source"
	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/verdict"
)

// Plan is what to measure, and how.
type Plan struct {
	verdict.Limits
	Name         string
	WholeSuite   bool
	Warmup, Runs int
	Hooks        []func()
	Counters     []Counter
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
}

func whoAmI() ledger.Who { return ledger.Who{Goroutine: stack.Goroutine(), Label: stack.Label()} }

// Open starts a check on the calling goroutine. The caller must Finish or Abandon it.
func Open(plan Plan) (*Check, error) {
	d, err := Device()
	if err != nil {
		return nil, err
	}
	c := &Check{plan: plan, device: d, restore: func() {}}
	c.outcome = outcome.Outcome{
		Simulated: d.Simulated, WholeSuite: plan.WholeSuite, DeviceName: d.Driver.Name, ErrorName: d.Driver.ErrorName,
	}
	c.scope = d.Ledger.Open(whoAmI(), ledger.Config{
		Name: plan.Name, Main: plan.WholeSuite, OwnGoroutines: plan.OwnGoroutines, Streams: plan.Streams,
	})
	c.watch = d.Source.Watch(c.scope)
	if !plan.WholeSuite {
		c.restore = stack.SetLabel(c.scope.Label())
	}
	return c, nil
}

// Run calls f for the warm-up and then for the measured runs.
func (c *Check) Run(f func()) {
	l := c.device.Ledger
	l.WarmUp(c.scope, c.plan.Warmup > 0)
	// One line calls f for both, so that an allocation has the same stack in both.
	for run := -c.plan.Warmup; run < c.plan.Runs; run++ {
		if run == 0 && c.plan.Warmup > 0 {
			c.reclaim()
			c.watch.EndWarmup()
			l.WarmUp(c.scope, false)
		}
		if run == 0 {
			c.Begin()
		} else if run > 0 {
			l.NextRun(c.scope)
		}
		f()
	}
}

// Begin starts the first measured run, for a caller that does not use Run.
func (c *Check) Begin() {
	for _, counter := range c.plan.Counters {
		before := c.read(counter)
		c.outcome.Counters = append(c.outcome.Counters, outcome.Counter{Name: counter.Name, Before: before, After: before})
	}
	if orderer, can := c.device.Source.(source.Orderer); can && (c.plan.Asks(outcome.HeapLeaks) || c.plan.Asks(outcome.Traffic)) {
		c.kernels = c.watchKernels(orderer)
	}
	c.device.Ledger.NextRun(c.scope)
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
	c.fault(reclaim.Guard("counter "+counter.Name, func() { value = counter.Read() }))
	return value
}

func (c *Check) reclaim() {
	ladder := newLadder(c.device, c.scope, c.plan.Hooks)
	ladder.Wait, ladder.Left = c.watch.Wait, c.left
	ladder.Eager = c.plan.Asks(outcome.Copied) || c.plan.Asks(outcome.HeapLeaks) || c.plan.Asks(outcome.Traffic)
	pending, err := ladder.Climb()
	c.outcome.Pending = pending
	c.fault(err)
}

func (c *Check) left() (left bool, progress uint64) {
	left, progress = c.watch.Left()
	for i := range c.outcome.Counters {
		counter := &c.outcome.Counters[i]
		counter.After = c.read(c.plan.Counters[i])
		left, progress = left || counter.After > counter.Before, progress-uint64(counter.After)
	}
	return left, progress
}

// Finish reclaims and closes the check. If the outcome is going to be judged,
// checks around this one leave its leaks alone.
func (c *Check) Finish(judged bool) *outcome.Outcome {
	defer c.Abandon() // a hook may end the goroutine
	c.reclaim()
	c.close(true, judged)
	c.outcome.DegradeAll(outcome.Unknown, runtimeDoubt())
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
