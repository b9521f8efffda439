package check

import (
	"flag"
	"fmt"
	"os"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/env"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/verdict"
)

// Suite checks all of a package's tests, which run even if it cannot. It returns the exit status of the test binary.
func Suite(plan Plan, tests func() int) int {
	if !flag.Parsed() {
		flag.Parse()
	}
	withWorkers := joinFuzzing(fuzzMain)
	status, end := guard(plan, tests)
	if err := goruntime.AddToTestLog(env.Variables); err != nil && !end.failed {
		end = endingOf(err) // or go test could answer with this pass on another device
	}
	end = withWorkers(end)
	if end.text != "" {
		fmt.Fprintln(os.Stderr, end.text)
	}
	if status == 0 && end.failed {
		return 1
	}
	return status
}

func guard(plan Plan, tests func() int) (status int, end ending) {
	plan.Name, plan.WholeSuite, plan.ToTheEnd = "TestMain", true, true
	plan.EndsWorker = isFuzzing() && goruntime.IsFuzzWorker()
	if observer != nil {
		observer.Suite(plan)
	}
	v, err := Block(plan, func() { status = tests() }, true)
	if err != nil {
		return tests(), endingOf(err)
	}
	tellObserver(v)
	if notes := render.Warnings(v); len(notes) > 0 && len(v.Findings) == 0 {
		fmt.Fprintln(os.Stderr, render.Log(notes))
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
	return ending{Explain(err), Fails(err)}
}
