package check

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/env"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/verdict"
)

// firstUseDir is the working directory at the first check.
var firstUseDir = sync.OnceValue(func() string {
	dir, _ := os.Getwd() // without it there is only the package's
	return dir
})

// records is the package's baseline file.
var records = sync.OnceValue(func() *baseline.Update {
	return &baseline.Update{Store: baseline.StoreFor(render.PackageDir, firstUseDir())}
})

// baselines follows the tests that have checks with Baseline.
var baselines = struct {
	sync.Mutex
	checks map[string]int // how many each running test has opened
	passed map[string]bool
	ending *testing.T // the root whose cleanup ends the update; -count makes a new one for each pass
}{checks: map[string]int{}, passed: map[string]bool{}}

func isSound(t testing.TB) bool { return !t.Failed() && !t.Skipped() }

// nextRecord names the record of the test's next check with Baseline.
func nextRecord(t testing.TB) baseline.Check {
	baselines.Lock()
	defer baselines.Unlock()
	name := t.Name()
	if baselines.checks[name] == 0 {
		t.Cleanup(func() {
			baselines.Lock()
			defer baselines.Unlock()
			delete(baselines.checks, name)
			baselines.passed[name] = isSound(t)
		})
	}
	baselines.checks[name]++
	return baseline.Check{Test: name, Nth: baselines.checks[name]}
}

// Judge holds an outcome against its limits, and against its record if the plan names one.
func Judge(plan Plan, o *outcome.Outcome) *verdict.Verdict {
	if plan.Record.Test == "" {
		return verdict.Judge(plan.Limits, o)
	}
	file, err := records().Read()
	if err != nil {
		o.Faults = append(o.Faults, outcome.Fault{Err: err})
		plan.Baseline = false
		return verdict.Judge(plan.Limits, o)
	}
	plan.Record = plan.Record.On(o.Simulated)
	plan.Recorded = file[plan.Record]
	plan.OtherDevice = plan.Recorded == nil && file[plan.Record.On(!o.Simulated)] != nil
	plan.Recording = env.Updating()
	doubtFunctionNames(plan, o)
	return verdict.Judge(plan.Limits, o)
}

// Record stores a verdict's figures, if that is asked for and they are those of a sound run.
func Record(t testing.TB, v *verdict.Verdict) {
	if !v.Recording || observer != nil && observer.Repeats {
		return
	}
	willFlush := finishUpdateAtEnd(goruntime.TestOf(t))
	if !v.IsExact() || len(v.Findings) > 0 || !isSound(t) {
		return
	}
	err := records().Record(v.Record, v.Now)
	if err == nil && !willFlush {
		err = records().Flush()
	}
	if err != nil {
		t.Helper()
		t.Error(Explain(err))
		return
	}
	raised := render.Raised(v.Record, v.Recorded, v.Now)
	if observer != nil {
		observer.Raised(raised)
		return
	}
	for _, figure := range raised {
		fmt.Println("gpumem: raised", figure) // the log of a test that passes is hidden
	}
}

// Store returns the package's baseline file.
func Store() *baseline.Store { return records().Store }

// Selection is the flags that keep some tests from running. With "", a test that does not run is one that is gone.
func Selection() (flags string) {
	for _, name := range []string{"run", "skip"} {
		if pattern := goruntime.TestFlag("test." + name); pattern != "" {
			flags += " -" + name + "=" + pattern
		}
	}
	if goruntime.TestFlag("test.short") == "true" {
		flags += " -short"
	}
	return strings.TrimSpace(flags)
}

// finishUpdateAtEnd has finishUpdate run after the last test. It reports whether that can be arranged.
func finishUpdateAtEnd(test *goruntime.Test) (arranged bool) {
	baselines.Lock()
	defer baselines.Unlock()
	root := test.Root()
	if root != nil && root != baselines.ending {
		baselines.ending = root
		root.Cleanup(func() {
			if err := finishUpdate(test); err != nil {
				fmt.Println(Explain(err)) // the root's own log is not printed
				root.Fail()
			}
		})
	}
	return root != nil
}

// finishUpdate writes the last records and, after a run of all tests, drops those of what is gone.
func finishUpdate(test *goruntime.Test) error {
	baselines.Lock()
	defer baselines.Unlock()
	if err := records().Flush(); err != nil || Selection() != "" {
		return err
	}
	complete := func(name string) bool { return baselines.passed[name] && !test.Root().Failed() }
	return records().Prune(baseline.Run{Started: test.Started, Complete: complete})
}
