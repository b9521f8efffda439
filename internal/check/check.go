package check

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/reclaim"
	"github.com/gpumem/gpumem/internal/stack"
)

// Check is one open check. Its methods are for one goroutine at a time.
type Check struct {
	plan         Plan
	device       *Device
	scope        *ledger.Scope // nil once it is closed
	watch        outcome.Watch
	kernels      *kernelWatch // nil unless the plan watches them
	headroom     *headroom    // nil unless it has that option
	restoreLabel func()
	outcome      outcome.Outcome

	startedSubtests func() bool  // whether any of its test's has called Parallel since it opened; nil for ToTheEnd
	counterDoubt    *doubt.Doubt // why a Counter could not tell
	labelLost       bool         // the block left the goroutine without the scope's label
	hookFailed      bool         // a hook panicked before the block
	collected       bool         // reclaim has collected garbage
	lastPeek        peek
}

// Open starts a check on the calling goroutine. The caller must Finish or Abandon it.
func Open(plan Plan) (*Check, error) {
	d, err := Ready()
	if err != nil {
		return nil, err
	}
	if err := d.checkStreams(plan.Streams); err != nil {
		return nil, err
	}
	headroom, err := newHeadroom(plan)
	if err != nil {
		return nil, err
	}
	c := &Check{plan: plan, device: d, headroom: headroom, restoreLabel: func() {}}
	c.outcome = outcome.Outcome{
		Simulated: d.Simulated, WholeSuite: plan.WholeSuite, Warmed: plan.Warmup > 0, Warmups: plan.Warmup,
		DeviceName: d.Driver.Name, ErrorName: d.Driver.ErrorName,
	}
	if !plan.ToTheEnd {
		c.startedSubtests = plan.Test.WatchParallelSubtests()
	}
	config := plan.scopeConfig(d.Fallback != nil)
	d.Source.CatchUp() // or queued calls from before would count for it
	c.scope = d.Ledger.Open(stack.Me(), config)
	c.watch = d.Source.Watch(c.scope, plan.needs())
	if !plan.WholeSuite {
		c.restoreLabel = goruntime.SetLabel(c.scope.Label())
	}
	return c, nil
}

// checkStreams refuses a handle that is surely no stream. That is known only if the trace has seen all of them made.
func (d *Device) checkStreams(streams []uintptr) error {
	if d.Fallback != nil || d.OlderContext {
		return nil
	}
	for _, stream := range streams {
		d.Source.CatchUp()
		if !d.Ledger.HasStream(stream) {
			return fmt.Errorf("OnlyStream: %#x is no live stream; "+
				"pass the handle of one that has been created and not yet destroyed", stream)
		}
	}
	return nil
}

// Run calls f for the warm-up and then for the measured runs.
func (c *Check) Run(f func()) {
	c.shrinkCard()
	c.device.Ledger.WarmUp(c.scope, c.plan.Warmup > 0)
	// One line calls f for both, so that an allocation has the same stack in both.
	for run := -c.plan.Warmup; run < c.plan.Runs; run++ {
		switch {
		case run < 0:
			c.device.Source.CatchUp()
			c.device.Ledger.NextWarmup(c.scope)
		case run == 0:
			c.Begin()
		default:
			c.nextRun()
		}
		f()
	}
}

// Begin starts the first measured run, for a caller that does not use Run.
func (c *Check) Begin() {
	c.shrinkCard()
	if c.plan.Warmup > 0 || len(c.plan.Hooks) > 0 || len(c.plan.Counters) > 0 {
		c.device.Ledger.WarmUp(c.scope, true)
		c.reclaimBefore()
		c.watch.EndWarmup()
		c.device.Source.CatchUp()
		c.device.Ledger.WarmUp(c.scope, false)
	}
	for _, counter := range c.plan.Counters {
		before := c.read(counter)
		reading := outcome.Counter{Name: counter.Name, Before: before, After: before}
		c.outcome.Counters = append(c.outcome.Counters, reading)
	}
	if orderer, can := c.device.Source.(outcome.Orderer); can && c.plan.watchesKernels() {
		c.kernels = c.watchKernels(orderer)
	}
	c.nextRun()
}

func (c *Check) nextRun() {
	c.watch.NextRun()
	c.device.Ledger.NextRun(c.scope)
}

// fault notes an error once, however often it is met. err may be nil.
func (c *Check) fault(err error) {
	if err == nil {
		return
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			c.fault(each)
		}
		return
	}
	if slices.ContainsFunc(c.outcome.Faults, func(f outcome.Fault) bool { return f.Err.Error() == err.Error() }) {
		return
	}
	_, namesDevice := errors.AsType[cuda.DeviceFault](err)
	fault := outcome.Fault{Err: err, OnDevice: cuda.Code(err) != 0, NamesDevice: namesDevice}
	c.outcome.Faults = append(c.outcome.Faults, fault)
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

// Scope returns the check's scope in the ledger, while it is open.
func (c *Check) Scope() *ledger.Scope { return c.scope }

// Finish reclaims and closes the check. If the outcome is going to be judged,
// checks around this one leave its leaks alone.
func (c *Check) Finish(judged bool) *outcome.Outcome { return c.finish(judged, c.reclaimAfter) }

// FinishAtOnce neither waits nor collects, so what is alive in its outcome may well be freed yet.
func (c *Check) FinishAtOnce() *outcome.Outcome { return c.finish(false, func() {}) }

func (c *Check) finish(judged bool, reclaimAfter func()) *outcome.Outcome {
	defer c.Abandon() // a hook may end the goroutine
	c.labelLost = !c.plan.WholeSuite && !strings.HasPrefix(goruntime.Label(), c.scope.Label())
	c.device.Source.CatchUp()
	c.device.Ledger.EndRuns(c.scope)
	reclaimAfter()
	if c.kernels != nil {
		c.kernels.finish(true)
	}
	c.close(judged)
	if c.outcome.WasPaused && stack.MyRoot() == goruntime.TestRoot {
		c.plan.Test.VerifyRunning()
	}
	c.addDoubts()
	if c.device.Simulated {
		_, err := OpenDevice() // the block may have loaded a real driver
		c.fault(err)
	}
	return &c.outcome
}

// Abandon closes the check without an outcome, unless it is closed already.
func (c *Check) Abandon() {
	if c.scope == nil {
		return
	}
	if c.kernels != nil {
		c.kernels.finish(false)
	}
	c.close(false)
	logHeadroom(c.plan.TB, &c.outcome)
}

func (c *Check) close(judged bool) {
	c.restoreCard()
	c.restoreLabel()
	c.scope = nil
	c.fault(c.watch.Close(&c.outcome, judged))
	c.doubtHeadroom()
}
