// Package measure runs a block inside a scope, reclaims, and gathers the outcome.
package measure

import (
	"errors"
	"slices"
	"time"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/device"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/reclaim"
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

// Session is one open scope. Its methods are for one goroutine at a time.
type Session struct {
	plan    Plan
	device  *device.Device
	scope   *ledger.Scope
	restore func()
	outcome verdict.Outcome

	stacks  map[cuda.Context]stackLimit
	gauge   *gaugeRun
	kernels *kernelWatch
}

// Device returns the device for a check that starts now.
func Device() (*device.Device, error) {
	if now := time.Now(); now == now.Round(0) { //nolint:staticcheck // only a bubble's clock has no monotonic part, which Equal ignores
		return nil, errors.New("a check cannot run inside a synctest bubble, whose clock does not wait for the device or for finalizers; put the check outside synctest.Test")
	}
	return device.OpenToMeasure()
}

func whoAmI() ledger.Who { return ledger.Who{Goroutine: stack.Goroutine(), Label: stack.Label()} }

// Open starts a scope on the calling goroutine. The caller must Finish or Abandon it.
func Open(plan Plan) (*Session, error) {
	d, err := Device()
	if err != nil {
		return nil, err
	}
	s := &Session{plan: plan, device: d, restore: func() {}}
	s.outcome = verdict.Outcome{
		Simulated: d.Simulated, WholeSuite: plan.WholeSuite, DeviceName: d.Driver.Name, ErrorName: d.Driver.ErrorName,
	}
	if d.Tracer == nil {
		s.gauge = s.startGauge()
	} else {
		s.stacks = s.stackLimits(d.Contexts())
	}
	s.scope = d.Ledger.Open(whoAmI(), ledger.Config{
		Name: plan.Name, Main: plan.WholeSuite, OwnGoroutines: plan.OwnGoroutines, Streams: plan.Streams,
		Watch: plan.DeviceHeap || plan.Traffic,
	})
	if !plan.WholeSuite {
		s.restore = stack.SetLabel(s.scope.Label())
	}
	return s, nil
}

// Run calls f for the warm-up and then for the measured runs.
func (s *Session) Run(f func()) {
	book := s.device.Ledger
	book.WarmUp(s.scope, s.plan.Warmup > 0)
	// One line calls f for both, so that an allocation has the same stack in both.
	for run := -s.plan.Warmup; run < s.plan.Runs; run++ {
		if run == 0 && s.plan.Warmup > 0 {
			s.reclaim()
			s.endGaugeWarmup()
			book.WarmUp(s.scope, false)
		}
		if run == 0 {
			s.Begin()
		} else if run > 0 {
			book.NextRun(s.scope)
		}
		f()
	}
}

// Begin starts the first measured run, for a caller that does not use Run.
func (s *Session) Begin() {
	for _, c := range s.plan.Counters {
		before := s.read(c)
		s.outcome.Counters = append(s.outcome.Counters, verdict.Counter{Name: c.Name, Before: before, After: before})
	}
	if s.gauge == nil && (s.plan.DeviceHeap || s.plan.Traffic) {
		s.kernels = s.watchKernels()
	}
	s.device.Ledger.NextRun(s.scope)
}

// fault notes an error once, however often it is met.
func (s *Session) fault(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			s.fault(each)
		}
	} else if err != nil && !slices.ContainsFunc(s.outcome.Faults, func(known error) bool { return known.Error() == err.Error() }) {
		s.outcome.Faults = append(s.outcome.Faults, err)
	}
}

func (s *Session) read(c Counter) (value int64) {
	s.fault(reclaim.Guard("counter "+c.Name, func() { value = c.Read() }))
	return value
}

func (s *Session) reclaim() {
	d := s.device
	ladder := reclaim.Ladder{
		Wait: func() (fault error) {
			s.outcome.NotWaited, fault = d.Wait(d.Ledger.Contexts(s.scope))
			return fault
		},
		Hooks:      s.plan.Hooks,
		Eager:      s.plan.Copied != verdict.Unlimited || s.plan.DeviceHeap || s.plan.Traffic,
		Trim:       d.Trim,
		Left:       s.left,
		Collecting: func(on bool) { d.Ledger.Collecting(s.scope, on) },
	}
	pending, err := ladder.Climb()
	s.outcome.Pending = pending
	s.fault(err)
}

func (s *Session) left() (left bool, progress uint64) {
	left, progress = s.device.Ledger.Left(s.scope)
	if s.gauge != nil {
		left = s.gaugeLeft()
	}
	for i := range s.outcome.Counters {
		c := &s.outcome.Counters[i]
		c.After = s.read(s.plan.Counters[i])
		left, progress = left || c.After > c.Before, progress-uint64(c.After)
	}
	return left, progress
}

// Finish reclaims and closes the scope. If the outcome is going to be judged,
// scopes around this one leave its leaks alone.
func (s *Session) Finish(judged bool) *verdict.Outcome {
	defer s.Abandon() // a hook may end the goroutine
	d, o := s.device, &s.outcome
	s.reclaim()
	s.kernels.finish(o)
	if s.gauge != nil {
		s.finishGauge(judged)
	}
	o.Result = s.close(judged)
	if s.gauge == nil {
		o.Unobserved, o.Gaps, o.CopyGaps = d.Unobserved(), d.Tracer.Gaps, d.Tracer.CopyGaps
		s.findOverheads()
	}
	if d.Simulated {
		_, err := device.Open() // the block may have loaded a real driver
		s.fault(err)
	}
	return o
}

// Abandon closes the scope without an outcome, unless it is closed already.
func (s *Session) Abandon() {
	if s.scope != nil {
		s.kernels.finish(nil)
		s.close(false)
	}
}

func (s *Session) close(judged bool) *ledger.Result {
	s.restore()
	scope := s.scope
	s.scope = nil
	return s.device.Ledger.Close(scope, judged)
}
