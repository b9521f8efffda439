package gpumemtest

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/env"
	"github.com/gpumem/gpumem/internal/measure"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/stop"
)

// CheckMain runs a package's tests from TestMain, reports the leaks that no test's own check
// did, and exits with the tests' status, or with 1 if they passed but leaked. The tests run
// even without a GPU. It takes MaxLeak, IgnoreLeak, ExplicitFree, ReclaimWith and Counter.
//
//	func TestMain(m *testing.M) { gpumemtest.CheckMain(m, gpumemtest.IgnoreLeak("libcufft.so")) }
func CheckMain(m *testing.M, opts ...Option) {
	plan, err := newPlan(inCheckMain, opts)
	if m == nil {
		err = errors.New("CheckMain's testing.M is nil; pass the one that TestMain gets")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, stop.Explain(err))
		os.Exit(1)
	}
	status, text, failed := guard(plan, m.Run)
	if text != "" {
		fmt.Fprintln(os.Stderr, text)
	}
	if err := env.TouchAfterTests(); err != nil {
		failed = true // or go test could answer with this pass on another device
		fmt.Fprintln(os.Stderr, stop.Explain(err))
	}
	if status == 0 && failed {
		status = 1
	}
	os.Exit(status)
}

func guard(plan measure.Plan, tests func() int) (status int, text string, failed bool) {
	plan.Name, plan.WholeSuite = "TestMain", true
	v, err := run(plan, func() { status = tests() }, true)
	switch {
	case err != nil:
		return tests(), stop.Explain(err), stop.Fails(err)
	case len(v.Findings) > 0:
		return status, render.Failure(v), true
	case v.Outcome.Figures[outcome.Leaks].Doubt.Is(doubt.NoContext):
		return status, "", false // the tests that were selected need no GPU
	}
	if err := render.Unmeasured(render.Doubts(v)...); err != nil {
		return status, stop.Explain(err), stop.Fails(err)
	}
	return status, "", false
}
