package check

import (
	"errors"
	"testing"

	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/verdict"
)

// ErrNoBlock refuses a nil function.
var ErrNoBlock = errors.New("the function to measure is nil; pass the block of GPU work")

// Block checks one block, and tells no test. See Finish for judged.
func Block(plan Plan, f func(), judged bool) (*verdict.Verdict, error) {
	if f == nil {
		return nil, ErrNoBlock
	}
	c, err := Open(plan)
	if err != nil {
		return nil, err
	}
	defer c.Abandon()
	c.Run(f)
	return Judge(plan, c.Finish(judged)), nil
}

// UntilCleanup checks the rest of a test, and tells it the verdict from a cleanup function.
func UntilCleanup(t testing.TB, plan Plan) {
	t.Helper()
	_, isFuzzTarget := t.(*testing.F)
	hasWorkers := isFuzzTarget && isFuzzing()
	plan.ToTheEnd, plan.EndsWorker = true, hasWorkers && goruntime.IsFuzzWorker()
	c, err := Open(plan)
	if err != nil {
		Stop(t, err)
		return
	}
	tell := TellAtCleanup
	if hasWorkers {
		tell = tellWithWorkers(joinFuzzing(fuzzTarget))
	}
	t.Cleanup(func() {
		t.Helper()
		defer KeepThread()()
		if goruntime.Panicking() {
			c.Abandon()
			return
		}
		// A skipped test's log is rarely read, so its leaks pass to the check around it.
		v := Judge(plan, c.Finish(!t.Skipped()))
		Record(t, v)
		HandOn(t, plan, v)
		tell(t, v)
	})
	c.Begin()
}
