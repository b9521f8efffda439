package gpumemtest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/device"
	"github.com/gpumem/gpumem/internal/measure"
	"github.com/gpumem/gpumem/internal/verdict"
)

// result is a judged block, ready to be told to a test.
type result struct {
	verdict.Verdict
	limits  verdict.Limits
	outcome *verdict.Outcome
}

func judge(plan measure.Plan, o *verdict.Outcome) *result {
	return &result{verdict.Judge(plan.Limits, o), plan.Limits, o}
}

func (r *result) report() Report { return newReport(r.outcome, &r.Verdict) }

// unmeasured returns nil if there are no reasons.
func unmeasured(reasons ...string) error {
	if len(reasons) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrUnavailable, strings.Join(reasons, "\n  could not measure: "))
}

// tell fails the test, or ends it if something could not be measured, or logs the notes.
func (r *result) tell(t testing.TB) {
	if r.Failure == "" && len(r.Notes)+len(r.Unmeasured) == 0 {
		return
	}
	t.Helper()
	if err := r.failOrNote(t); err != nil {
		device.Stop(t, err)
	}
}

func (r *result) failOrNote(t testing.TB) (unmeasurable error) {
	t.Helper()
	if r.Failure != "" {
		t.Error(r.Failure)
		r.draw(t)
		return nil
	}
	if len(r.Notes) > 0 {
		t.Log("gpumem: " + strings.Join(r.Notes, "\n  "))
	}
	return unmeasured(r.Unmeasured...)
}

// tellAtCleanup is tell without ending the goroutine: after parallel
// subtests, package testing would then never print the test's result.
func (r *result) tellAtCleanup(t testing.TB) {
	t.Helper()
	if t.Failed() || t.Skipped() {
		if r.Failure != "" {
			t.Logf("%s\n  (This may only follow from the test's ending early.)", r.Failure)
		}
		return
	}
	switch err := r.failOrNote(t); {
	case err == nil:
	case device.Fails(err):
		t.Error(device.Explain(err))
	default:
		if _, standard := t.(*testing.T); !standard {
			t.Skip(device.Explain(err))
			return
		}
		t.Log(device.Explain(err))
		apart(t.SkipNow)
	}
}

// apart runs f to its end on another goroutine, so that its runtime.Goexit or panic ends only that one.
func apart(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() { _ = recover() }()
		f()
	}()
	<-done
}

func simulatedMark(simulated bool) string {
	if simulated {
		return " (simulated)"
	}
	return ""
}
