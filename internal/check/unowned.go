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
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/verdict"
)

// What a shared worker leaks beside parallel tests leaves each of their checks in doubt, and fails none. If no check
// around them judges it, this file does once the last test has ended, and fails the package.

// claims holds what the checks that have closed made of shared work.
var claims struct {
	sync.Mutex
	all     []claim
	judging *testing.T // the root whose cleanup judges them; -count makes a new one for each pass
}

type claim struct {
	ledger.Claim
	test    *goruntime.Test // or nil
	maxLeak int64
	grace   time.Duration
}

// NoteClaim must follow each check whose verdict a test is told.
func NoteClaim(t testing.TB, plan Plan, v *verdict.Verdict) {
	if v.OnlyCounts {
		return
	}
	made, has := v.Claim()
	claims.Lock()
	if has {
		claims.all = append(claims.all, claim{made, plan.Test, plan.Max[outcome.Leaks], plan.Grace})
		if root := plan.Test.Root(); root != nil && root != claims.judging {
			claims.judging = root
			root.Cleanup(func() { failPackage(root) })
		}
	}
	hasNoJudge := len(claims.all) > 0 && claims.judging == nil
	claims.Unlock()

	// Where nothing runs after the last test, the last check to close has to fail in the package's place.
	if hasNoJudge && ledger.Process().Idle() {
		if failure := judgeUnowned(); failure != "" {
			t.Helper()
			t.Error(failure)
		}
	}
}

// failPackage runs once all tests have ended.
func failPackage(root *testing.T) {
	claims.Lock()
	for i := range claims.all {
		// A doubt ends its test. If that passed, a wrapper of its T took the verdict, as in a test of a failure.
		if c := &claims.all[i]; c.test != nil && c.test.Passed() {
			c.InDoubt = false
		}
	}
	claims.Unlock()
	if failure := judgeUnowned(); failure != "" {
		fmt.Fprintln(os.Stderr, failure) // the root's own log is not printed
		root.Fail()
	}
}

// judgeUnowned reclaims the shared work that the claims leave without an owner, and returns a failure or "".
func judgeUnowned() (failure string) {
	defer KeepThread()()
	claims.Lock()
	all := claims.all
	claims.all, claims.judging = nil, nil
	claims.Unlock()

	plan := NewPlan()
	plan.WholeSuite, plan.ToTheEnd, plan.Grace = true, true, 0
	var made []ledger.Claim
	for _, each := range all {
		made = append(made, each.Claim)
		plan.Grace = max(plan.Grace, each.grace)
	}
	CatchUp()
	if !ledger.Process().HasUnowned(made) {
		return ""
	}
	c, err := Open(plan)
	if err != nil {
		return Explain(err)
	}
	c.Begin()
	// Any share of it may be each check's, so it is certainly too much only past the sum of their limits.
	for i, mayOwn := range c.device.Ledger.Adopt(made) {
		if limit := &c.plan.Max[outcome.Leaks]; mayOwn {
			*limit += min(all[i].maxLeak, outcome.Unbounded-*limit)
		}
	}
	o := c.Finish(true)
	// What a goroutine has made meanwhile is in no check.
	o.Alive = slices.DeleteFunc(o.Alive, func(h ledger.Holding) bool { return h.Candidates == nil })
	return render.Failure(verdict.Judge(c.plan.Limits, o))
}
