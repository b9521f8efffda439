package gpumemtest

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/env"
	"github.com/gpumem/gpumem/internal/measure"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/stop"
	"github.com/gpumem/gpumem/internal/verdict"
)

// CheckMain runs a package's tests from TestMain, reports the leaks that no test's own check
// did, and exits with the tests' status, or with 1 if they passed but leaked. The tests run even
// without a GPU. It takes MaxLeak, IgnoreLeak, IgnoreHandles, ExplicitFree, ReclaimWith, Counter and Grace.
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
	if !flag.Parsed() {
		flag.Parse()
	}
	withWorkers := joinFuzzing(fuzzMain)
	status, end := guard(plan, m.Run)
	if err := env.TouchAfterTests(); err != nil && !end.failed {
		end = endingOf(err) // or go test could answer with this pass on another device
	}
	if end = withWorkers(end); end.text != "" {
		fmt.Fprintln(os.Stderr, end.text)
	}
	if status == 0 && end.failed {
		status = 1
	}
	os.Exit(status)
}

func guard(plan measure.Plan, tests func() int) (status int, end ending) {
	plan.Name, plan.WholeSuite, plan.ToTheEnd = "TestMain", true, true
	v, err := run(plan, func() { status = tests() }, true)
	if err != nil {
		return tests(), endingOf(err)
	}
	return status, endingOfProcess(v)
}

func endingOfProcess(v *verdict.Verdict) ending {
	switch {
	case len(v.Findings) > 0:
		return ending{render.Failure(v), true}
	case v.Outcome.Figures[outcome.Leaks].Doubt.Is(doubt.NoContext):
		return ending{} // the tests that were selected need no GPU
	}
	return endingOf(render.Unmeasured(render.Doubts(v)...))
}

func endingOf(err error) ending {
	if err == nil {
		return ending{}
	}
	return ending{stop.Explain(err), stop.Fails(err)}
}
