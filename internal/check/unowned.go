package check

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/verdict"
)

// What a shared worker leaks beside parallel tests leaves each of their checks in doubt, and fails none. If no check
// around them judges it, this file does once the last test has ended, and fails the package.

// unowned holds the closed checks that shared work may be for. Its lock is held while that work is judged.
var unowned struct {
	sync.Mutex
	candidates []candidate
	root       *testing.T // whose cleanup judges; -count makes a new one for each pass
}

type candidate struct {
	ledger.Candidate
	limits verdict.Limits
	test   *goruntime.Test // or nil
	grace  time.Duration
}

// HandOn must follow each check whose verdict a test is told. It lets that bear on what others will judge.
func HandOn(t testing.TB, plan Plan, v *verdict.Verdict) {
	if v.OnlyCounts {
		return
	}
	tellObserver(v)
	l := ledger.Process()
	if lines := v.Settled(); lines != nil {
		l.Withdraw(v.Outcome.Scope, lines)
	}
	if lines := v.Outgrown(); lines != nil {
		l.MarkOutgrown(v.Outcome.Scope, lines)
	}

	unowned.Lock()
	defer unowned.Unlock()
	if c, is := v.AsCandidate(); is {
		unowned.candidates = append(unowned.candidates, candidate{c, v.Limits, plan.Test, plan.Grace})
		if root := plan.Test.Root(); root != nil && root != unowned.root {
			unowned.root = root
			root.Cleanup(func() { failPackage(root) })
		}
	}
	// Where nothing runs after the last test, the last check to close has to fail in the package's place.
	if unowned.candidates != nil && unowned.root == nil && l.Idle() {
		t.Helper()
		if end := judgeUnowned(); end.failed {
			t.Error(end.text)
		} else if end.text != "" {
			t.Log(end.text)
		}
	}
}

// failPackage runs once all tests have ended.
func failPackage(root *testing.T) {
	unowned.Lock()
	defer unowned.Unlock()
	for i := range unowned.candidates {
		// A doubt ends its test. If that passed, a wrapper of its T took the verdict, as in a test of a failure.
		if c := &unowned.candidates[i]; c.test != nil && c.test.Passed() {
			c.InDoubt = false
		}
	}
	end := judgeUnowned()
	if end.text != "" {
		fmt.Fprintln(os.Stderr, end.text) // the root's own log is not printed
	}
	if end.failed {
		root.Fail()
	}
}

// judgeUnowned needs the lock. It reclaims the shared work that has no owner, and judges what is left.
func judgeUnowned() ending {
	defer KeepThread()()
	all := unowned.candidates
	unowned.candidates, unowned.root = nil, nil
	candidates, anyLeft := withPermissions(all)
	if !anyLeft {
		return ending{}
	}

	plan := NewPlan()
	plan.WholeSuite, plan.ToTheEnd, plan.Grace = true, true, 0
	for _, c := range all {
		plan.Grace = max(plan.Grace, c.grace)
	}
	c, err := Open(plan)
	if err != nil {
		return ending{Explain(err), true}
	}
	c.Begin()
	// Any share of it may be each check's, so it is certainly too much only past the sum of their limits.
	limit := &c.plan.Max[outcome.Leaks]
	for i, mayOwn := range c.device.Ledger.Adopt(c.scope, candidates) {
		if mayOwn {
			*limit += min(all[i].limits.Max[outcome.Leaks], outcome.Unbounded-*limit)
		}
	}
	o := c.Finish(true)
	// What a goroutine has made meanwhile is in no check.
	o.Alive = slices.DeleteFunc(o.Alive, func(h ledger.Holding) bool { return h.Candidates == nil })
	v := verdict.Judge(c.plan.Limits, o)
	tellObserver(v)
	return endingOfProcess(v)
}

// withPermissions fills in what each candidate's options permit, and reports whether anything may be unowned.
// A check lists only some of the shared work, so its own verdict would not tell.
func withPermissions(all []candidate) (candidates []ledger.Candidate, anyLeft bool) {
	for _, c := range all {
		candidates = append(candidates, c.Candidate)
	}
	CatchUp()
	alive := ledger.Process().Unowned(candidates)
	for i := range all {
		for _, h := range alive {
			if all[i].limits.Permits(&h) {
				candidates[i].Permitted.Add(h.Site)
			}
		}
	}
	return candidates, len(alive) > 0
}
