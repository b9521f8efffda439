package survey

import (
	"maps"
	"sync"
	"testing"

	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/verdict"
)

// ownChecks is what the program's own checks have said. They keep their verdicts, and the command judges the rest.
type ownChecks struct {
	mu     sync.Mutex
	suite  *check.Plan               // CheckMain's, or nil
	inTest map[*ledger.Scope]*result // by the command's scope around the test
	raised []string

	outside     result       // of CheckMain, and of leaks that may be any of several checks'
	leftOutside ledger.Lines // the lines of those leaks
	leftInTests ledger.Lines // and of the tests' own
	settled     ledger.Lines // see verdict.Verdict.Settled
}

func observeOwnChecks(repeats bool) *ownChecks {
	own := &ownChecks{inTest: map[*ledger.Scope]*result{}, settled: ledger.Lines{}}
	check.Observe(check.Observer{
		Verdict: own.hear,
		Suite:   func(plan check.Plan) { own.suite = &plan },
		Raised: func(figures []string) {
			own.mu.Lock()
			defer own.mu.Unlock()
			own.raised = append(own.raised, figures...)
		},
		Repeats: repeats,
	})
	return own
}

func (own *ownChecks) hear(v *verdict.Verdict) {
	own.mu.Lock()
	defer own.mu.Unlock()
	maps.Copy(own.settled, v.Settled())
	r, left := &own.outside, &own.leftOutside
	if test := v.Outcome.Scope.WholeTest(); test != nil {
		if own.inTest[test] == nil {
			own.inTest[test] = &result{}
		}
		r, left = own.inTest[test], &own.leftInTests
	} else if !v.Outcome.WholeSuite {
		return // a benchmark's or a fuzz target's, which the summary does not list
	}
	if v.Has(verdict.Leak) {
		r.Leaks = append(r.Leaks, siteTotals(v.Leaks)...)
		for _, h := range v.Leaks {
			left.Add(h.Site)
		}
	}
	r.Findings = append(r.Findings, otherFindings(v)...)
	r.Doubts = append(r.Doubts, doubtsOf(v)...)
	if !v.Outcome.WholeSuite { // which hears of each test's too
		r.Misuses = append(r.Misuses, render.Misuses(v.Outcome)...)
	}
}

// take returns what the checks in a test have said, or nil if it had none.
func (own *ownChecks) take(test *ledger.Scope) *result {
	own.mu.Lock()
	defer own.mu.Unlock()
	defer delete(own.inTest, test)
	return own.inTest[test]
}

func (own *ownChecks) hasSettled(h *ledger.Holding) bool {
	own.mu.Lock()
	defer own.mu.Unlock()
	return own.settled[h.Site.Line()]
}

// excuses reports whether the program's own checks have dealt with a remnant of a repeat.
func (own *ownChecks) excuses(rem *ledger.Remnant) bool {
	if isLibraryOwned(&rem.Holding) {
		return rem.Warm || own.hasSettled(&rem.Holding)
	}
	return rem.Warm || rem.Judged || own.suite != nil
}

// plan is that of the command's check around a test. It has those of CheckMain's options that bear on one test.
func (own *ownChecks) plan(t *testing.T) check.Plan {
	plan := own.options()
	plan.Name, plan.Test = t.Name(), goruntime.TestOf(t)
	plan.WholeTest, plan.ToTheEnd = true, true
	return plan
}

func (own *ownChecks) options() check.Plan {
	plan := check.NewPlan()
	if suite := own.suite; suite != nil {
		plan.Ignore, plan.IgnoreHandles = suite.Ignore, suite.IgnoreHandles
		plan.Hooks, plan.Grace = suite.Hooks, suite.Grace
	}
	return plan
}
