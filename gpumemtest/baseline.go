package gpumemtest

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/env"
	"github.com/gpumem/gpumem/internal/measure"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/stop"
	"github.com/gpumem/gpumem/internal/testinfo"
	"github.com/gpumem/gpumem/internal/verdict"
)

// Baseline holds a check to the allocations, bytes, peak, copies and known leaks that are recorded for it in the
// package's testdata/gpumem.baseline. GPUMEM_UPDATE=1 records them. Growth fails, and so does a missing record.
func Baseline() Option {
	return option{"Baseline", inRun | inCheck, nil, func(p *measure.Plan) { p.Baseline = true }}
}

var errBaselineNeedsTest = errors.New("Measure does not take the option Baseline, whose records go by a test's name; use Run")

var records = sync.OnceValue(func() *baseline.Update {
	return &baseline.Update{Store: &baseline.Store{Dir: render.PackageDir()}}
})

var baselines struct {
	sync.Mutex
	checks  map[string]int // so far, of each running test
	passed  map[string]bool
	pruning *testing.T
}

// nextRecord names the record of the test's next check with Baseline.
func nextRecord(t testing.TB) baseline.Check {
	baselines.Lock()
	defer baselines.Unlock()
	if baselines.checks == nil {
		baselines.checks, baselines.passed = map[string]int{}, map[string]bool{}
	}
	name := t.Name()
	if baselines.checks[name]++; baselines.checks[name] == 1 {
		t.Cleanup(func() {
			baselines.Lock()
			defer baselines.Unlock()
			delete(baselines.checks, name)
			baselines.passed[name] = !t.Failed() && !t.Skipped()
		})
	}
	return baseline.Check{Test: name, Nth: baselines.checks[name]}
}

// judge holds an outcome against its limits, and against its record if the plan names one.
func judge(plan measure.Plan, o *outcome.Outcome) *verdict.Verdict {
	if plan.Record.Test != "" {
		file, err := records().Read()
		if err != nil {
			o.Faults, plan.Baseline = append(o.Faults, outcome.Fault{Err: err}), false
			return verdict.Judge(plan.Limits, o)
		}
		plan.Record.Simulated = !o.Simulated
		other := file[plan.Record]
		plan.Record.Simulated = o.Simulated
		plan.Recorded, plan.Recording = file[plan.Record], env.Updating()
		plan.OtherDevice = plan.Recorded == nil && other != nil
	}
	return verdict.Judge(plan.Limits, o)
}

// record stores a verdict's figures, if that is asked for and they are those of a sound run.
func record(t testing.TB, v *verdict.Verdict) {
	if !v.Recording {
		return
	}
	pruneAtEnd(testinfo.Of(t))
	if !v.IsExact() || len(v.Findings) > 0 || t.Failed() || t.Skipped() {
		return
	}
	if err := records().Record(v.Record, v.Now); err != nil {
		t.Helper()
		t.Error(stop.Explain(err))
	}
}

// pruneAtEnd drops the records of what is gone, after a run of all tests.
func pruneAtEnd(test *testinfo.Test) {
	baselines.Lock()
	defer baselines.Unlock()
	if test == nil || baselines.pruning == test.Root() || flagValue("test.run")+flagValue("test.skip") != "" || testing.Short() {
		return
	}
	root := test.Root()
	baselines.pruning = root
	root.Cleanup(func() {
		baselines.Lock()
		defer baselines.Unlock()
		complete := func(name string) bool { return baselines.passed[name] && !root.Failed() }
		if err := records().Prune(baseline.Run{Started: test.Started, Complete: complete}); err != nil {
			failRun(root, stop.Explain(err))
		}
	})
}

// failRun fails the test binary from outside any test.
func failRun(root *testing.T, why string) {
	fmt.Println(why)
	root.Fail()
}
