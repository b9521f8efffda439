//go:build linux && cgo

package check_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
	"github.com/gpumem/gpumem/internal/verdict"
)

func TestRecordsGoByNamesOnlyWhileThoseCanBeTrusted(t *testing.T) {
	for _, a := range []*goruntime.Assumption{goruntime.LiteralNames, goruntime.CgoFrames} {
		t.Run(a.Name, func(t *testing.T) {
			cudatest.Child(t, cudatest.Want{Status: "PASS"}, func(t *testing.T) { distrustNames(t, a) })
		})
	}
}

func distrustNames(t *testing.T, a *goruntime.Assumption) {
	render.PackageDir = t.TempDir() // this process is for this test alone
	g := cudatest.Open(t)
	judge := func(name string, leaks, update bool) *verdict.Verdict {
		t.Setenv("GPUMEM_UPDATE", map[bool]string{true: "1"}[update])
		plan := check.NewPlan()
		plan.Baseline, plan.Record, plan.Grace = true, baseline.Check{Test: name, Nth: 1}, 0
		v := cudatest.Must(check.Block(plan, func() {
			if address := g.Alloc(1); !leaks {
				g.Free(address)
			}
		}, true))
		check.Record(t, v)
		return v
	}
	isDoubt := func(v *verdict.Verdict) bool {
		return len(v.Findings) == 0 && len(v.Doubts) == 1 && v.Doubts[0].Is(doubt.RuntimeChanged)
	}
	read := func() string {
		return string(cudatest.Must(os.ReadFile(filepath.Join(render.PackageDir, baseline.Name))))
	}
	judge("TestLeaky", true, true)
	judge("TestClean", false, true)
	recorded := read()

	a.Fail()
	if !isDoubt(judge("TestLeaky", true, false)) {
		t.Error("a known leak was compared by its function's name")
	}
	if v := judge("TestClean", false, false); len(v.Findings)+len(v.Doubts) > 0 {
		t.Error("totals need no names, and were not compared")
	}
	if !judge("TestClean", true, false).Has(verdict.Leak) {
		t.Error("a leak is lost where none is known")
	}
	if !isDoubt(judge("TestNew", false, true)) || read() != recorded {
		t.Error("names were recorded")
	}
}
