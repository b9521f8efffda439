package gpumemtest

import (
	"errors"
	"fmt"
	"testing"

	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/render"
)

// ErrUnavailable is in Measure's error when there is no device, or something that was asked for cannot be measured.
var ErrUnavailable error = doubt.ErrUnavailable

// Check fails the test if it leaks, or exceeds a limit, between this call and its end.
// Call it first: its verdict comes after deferred calls, subtests and the cleanups
// that are registered later. If the test has failed or skipped by then, Check only logs.
func Check(t testing.TB, opts ...Option) {
	t.Helper()
	defer check.KeepThread()()
	check.UntilCleanup(t, planFor(t, inCheck, opts))
}

// Run calls f on the caller's goroutine and thread, reclaims, and fails the test if f leaked or exceeded
// a limit. The test goes on after such a failure, and ends if something could not be measured.
//
// All runs stay on that thread, so a workspace that a library keeps for each thread is made only once.
// Check lets the test change threads, and shows those.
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
	defer check.KeepThread()()
	plan, err := newPlan(inRun, opts)
	if err == nil && plan.Baseline {
		err = errBaselineNeedsTest
	}
	if err != nil {
		return Report{}, fmt.Errorf("gpumem: %w", err)
	}
	plan.Name = "a call of Measure"
	v, err := check.Block(plan, f, false)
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

func runFor(t testing.TB, plan check.Plan, f func()) Report {
	t.Helper()
	defer check.KeepThread()()
	v, err := check.Block(plan, f, !plan.OnlyCounts)
	if err != nil {
		check.Stop(t, err)
		return Report{}
	}
	check.Record(t, v)
	check.HandOn(t, plan, v)
	r := newReport(v)
	check.Tell(t, v, r.Notes)
	return r
}

func planFor(t testing.TB, at entryPoint, opts []Option) check.Plan {
	plan, err := newPlan(at, opts)
	if err != nil {
		t.Helper()
		check.Stop(t, err)
	}
	plan.SetTest(t)
	return plan
}
