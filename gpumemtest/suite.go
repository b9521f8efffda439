package gpumemtest

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/gpumem/gpumem/internal/device"
	"github.com/gpumem/gpumem/internal/measure"
)

// CheckMain runs a package's tests from TestMain, reports the leaks that no test's own check
// did, and exits with the tests' status, or with 1 if they passed but leaked. The tests run
// even without a GPU. It takes MaxLeak, IgnoreLeak, ExplicitFree, ReclaimWith and Counter.
func CheckMain(m *testing.M, opts ...Option) {
	plan, err := newPlan(inCheckMain, opts)
	if m == nil {
		err = errors.New("CheckMain's testing.M is nil; pass the one that TestMain gets")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, device.Explain(err))
		os.Exit(1)
	}
	status, text, failed := guard(plan, m.Run)
	if text != "" {
		fmt.Fprintln(os.Stderr, text)
	}
	if status == 0 && failed {
		status = 1
	}
	os.Exit(status)
}

func guard(plan measure.Plan, tests func() int) (status int, text string, failed bool) {
	plan.Name, plan.WholeSuite = "TestMain", true
	r, err := run(plan, func() { status = tests() }, true)
	switch {
	case err != nil:
		return tests(), device.Explain(err), device.Fails(err)
	case r.Failure != "":
		return status, r.Failure, true
	case errors.Is(r.outcome.Unobserved, device.ErrNoContext),
		r.outcome.Gauge != nil && errors.Is(r.outcome.Gauge.Unsure, device.ErrNoContext):
		return status, "", false // the tests that were selected need no GPU
	}
	if err := unmeasured(r.Unmeasured...); err != nil {
		return status, device.Explain(err), device.Fails(err)
	}
	return status, "", false
}
