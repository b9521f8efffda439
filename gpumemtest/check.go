package gpumemtest

import (
	"errors"
	"fmt"
	"testing"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/measure"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/stop"
	"github.com/gpumem/gpumem/internal/testinfo"
	"github.com/gpumem/gpumem/internal/verdict"
)

// ErrUnavailable is in Measure's error when there is no device, or something that was asked for cannot be measured.
var ErrUnavailable error = doubt.ErrUnavailable

var errNoBlock = errors.New("the function to measure is nil; pass the block of GPU work")

// Check fails the test if it leaks, or exceeds a limit, between this call and its end.
// Call it first: its verdict comes after deferred calls, subtests and the cleanups
// that are registered later. If the test has failed or skipped by then, Check only logs.
func Check(t testing.TB, opts ...Option) {
	t.Helper()
	defer measure.KeepThread()()
	plan := planFor(t, inCheck, opts)
	plan.ToTheEnd = true
	check, err := measure.Open(plan)
	if err != nil {
		stop.Test(t, err)
		return
	}
	tell := tellAtCleanup
	if _, fuzzing := t.(*testing.F); fuzzing && flagValue("test.fuzz") != "" {
		tell = tellWithWorkers(joinFuzzing(fuzzTarget))
	}
	t.Cleanup(func() {
		t.Helper()
		defer measure.KeepThread()()
		if stack.Panicking() {
			check.Abandon()
			return
		}
		// A skipped test's log is rarely read, so its leaks pass to the check around it.
		v := judge(plan, check.Finish(!t.Skipped()))
		record(t, v)
		tell(t, v)
	})
	check.Begin()
}

// Run calls f on the caller's goroutine and thread, reclaims, and fails the test if f leaked or exceeded
// a limit. The test goes on after such a failure, and ends if something could not be measured.
func Run(t testing.TB, f func(), opts ...Option) Report {
	t.Helper()
	return runFor(t, planFor(t, inRun, opts), f)
}

// AllocsPerRun calls f once to warm up, and returns the mean number of device
// allocations in the given number of further runs, unrounded. It asserts nothing.
func AllocsPerRun(t testing.TB, runs int, f func()) float64 {
	t.Helper()
	plan := planFor(t, inRun, []Option{Warmup(1), Runs(runs)})
	plan.OnlyCounts = true
	return float64(runFor(t, plan, f).Allocs) / float64(runs)
}

// Measure is Run without a test. Broken limits are in the report's Err, and a check around
// the call still judges its leaks. The error means that the report is empty or incomplete:
// a bad option, a CUDA error, or ErrUnavailable. Without a device, f is not called.
func Measure(f func(), opts ...Option) (Report, error) {
	defer measure.KeepThread()()
	plan, err := newPlan(inRun, opts)
	if err == nil && plan.Baseline {
		err = errBaselineNeedsTest
	}
	if err != nil {
		return Report{}, fmt.Errorf("gpumem: %w", err)
	}
	plan.Name = "a call of Measure"
	v, err := run(plan, f, false)
	if err != nil {
		return Report{}, fmt.Errorf("gpumem: %w", err)
	}
	r := newReport(v)
	var errs []error
	for _, fault := range v.Outcome.Faults {
		errs = append(errs, fault.Err)
	}
	if err := errors.Join(append(errs, render.Unmeasured(r.Unmeasured...))...); err != nil {
		return r, fmt.Errorf("gpumem: %w", err)
	}
	return r, nil
}

func run(plan measure.Plan, f func(), judged bool) (*verdict.Verdict, error) {
	if f == nil {
		return nil, errNoBlock
	}
	check, err := measure.Open(plan)
	if err != nil {
		return nil, err
	}
	defer check.Abandon()
	check.Run(f)
	return judge(plan, check.Finish(judged)), nil
}

func runFor(t testing.TB, plan measure.Plan, f func()) Report {
	t.Helper()
	defer measure.KeepThread()()
	v, err := run(plan, f, !plan.OnlyCounts)
	if err != nil {
		stop.Test(t, err)
		return Report{}
	}
	record(t, v)
	r := newReport(v)
	if err := failOrNote(t, v, r.Notes); err != nil {
		stop.Test(t, err)
	}
	return r
}

func planFor(t testing.TB, at entryPoint, opts []Option) measure.Plan {
	plan, err := newPlan(at, opts)
	if err != nil {
		t.Helper()
		stop.Test(t, err)
	}
	plan.Name, plan.Test = t.Name(), testinfo.Of(t)
	if plan.Baseline {
		plan.Record = nextRecord(t)
	}
	if !plan.OnlyCounts {
		noteOwnCheck(t)
	}
	return plan
}
