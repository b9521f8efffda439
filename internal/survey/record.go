package survey

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/verdict"
)

// recorder is the role of the user's run. It tells no test anything, and between tests it neither waits nor collects.
type recorder struct {
	own *ownChecks

	mu      sync.Mutex
	tests   []*recordedTest
	byID    map[testID]*recordedTest
	runs    map[*ledger.Scope]*testRun
	running int
	notes   []string

	root   *testing.T // of this pass over the tests; -count and -cpu make several
	passes int

	overlapped       bool             // a test began before another had ended
	setUpTooLate     bool             // init or TestMain has changed the cudaVariables, in a way that habits missed
	lostFirstContext bool             // a test has left another one current
	olderGoroutines  goruntime.Census // than the first test
	spare            baseline.Figures // nil until the first ending
}

// recordedTest is a testRecord, with what its judgement will need.
type recordedTest struct {
	testRecord
	index   int
	plan    check.Plan
	outcome *outcome.Outcome // of its last run; in gauge mode, of the one that grew most
	highest *outcome.Outcome // of the run that has its Peak
}

type testRun struct {
	test         *recordedTest
	began, ended time.Time
}

func newRecorder() *recorder {
	return &recorder{
		own: observeOwnChecks(false), byID: map[testID]*recordedTest{}, runs: map[*ledger.Scope]*testRun{},
	}
}

func (r *recorder) begin(t *testing.T, id testID, mayHold bool) (leaveOut bool) {
	write(event{Began: &id})
	plan := r.own.plan(t)
	plan.Hooks = nil // CheckMain runs them at its end
	c, err := check.Open(plan)

	r.mu.Lock()
	defer r.mu.Unlock()
	run := r.newRun(id, plan)
	if err != nil {
		run.test.Result.addError(err)
		t.Cleanup(func() { r.end(t, run, nil) })
		return false
	}
	r.runs[c.Scope()] = run
	if !r.lostFirstContext {
		check.LendContext(self.firstContext)
	}
	release := holdThread(mayHold)
	t.Cleanup(func() {
		defer check.KeepThread()()
		release()
		r.end(t, run, c)
	})
	c.Begin()
	return false
}

// newRun needs the lock.
func (r *recorder) newRun(id testID, plan check.Plan) *testRun {
	if r.olderGoroutines == nil {
		r.olderGoroutines = goruntime.TakeCensus()
		r.setUpTooLate = self.startedWith != nil && *self.startedWith != cudaVariables()
	}
	if root := plan.Test.Root(); root != nil && root != r.root {
		r.root = root
		r.passes++
		root.Cleanup(r.endPass)
	}
	test := r.byID[id]
	if test == nil {
		test = &recordedTest{testRecord: testRecord{ID: id}, index: len(r.tests), plan: plan}
		r.byID[id] = test
		r.tests = append(r.tests, test)
	}
	r.overlapped = r.overlapped || r.running > 0
	r.running++
	return &testRun{test: test, began: time.Now()}
}

// end closes a test's check, which is nil if it could not be opened.
func (r *recorder) end(t *testing.T, run *testRun, c *check.Check) {
	if goruntime.Panicking() {
		return // the process is about to die in this test
	}
	var o *outcome.Outcome
	var p peak
	if c != nil {
		o, p = finish(c)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	test := run.test
	run.ended = time.Now()
	test.Runs++
	test.Took = max(test.Took, run.ended.Sub(run.began))
	test.Failed = test.Failed || t.Failed()
	test.Skipped = test.Skipped || t.Skipped()
	if t.Skipped() && test.Runs == 1 {
		test.SkippedAt = placeOfSkip()
	}
	if o != nil {
		r.take(t, test, o)
		if test.highest == nil || p.Bytes > test.Peak.Bytes {
			test.Peak, test.highest = p, o
		}
	}
	ctx := check.CurrentContext()
	r.lostFirstContext = r.lostFirstContext || ctx != 0 && ctx != self.firstContext
	r.running--
	write(event{Ended: &test.ID})
}

func finish(c *check.Check) (o *outcome.Outcome, p peak) {
	wasFinalized := anyFinalized(c)
	if isGauged() {
		o = c.Finish(false) // counters cannot tell later which test's garbage has gone
	} else {
		o = c.FinishAtOnce()
	}
	return o, peakOf(o, wasFinalized)
}

func isGauged() bool {
	d, _ := check.OpenDevice()
	return d != nil && d.Fallback != nil
}

// take notes all of an outcome but what is still alive.
func (r *recorder) take(t *testing.T, test *recordedTest, o *outcome.Outcome) {
	v := verdict.Judge(test.plan.Limits, o)
	allocated := o.WithShared.Total.Allocated.Count > 0 // or a worker did, perhaps for it
	found := result{
		Simulated: o.Simulated,
		Measured:  allocated || !v.HasDoubt(doubt.NoContext),
		Misuses:   render.Misuses(o),
	}
	found.Used = allocated || len(o.Contexts)+len(o.Primaries) > 0 || o.Gauge != nil && found.Measured
	if t.Skipped() && !found.Used {
		found.Measured = false // or a suite that only skips would pass, once init has opened the GPU
	}
	for _, f := range v.Findings {
		if f.Kind == verdict.Fault || f.Kind == verdict.Misuse {
			found.Findings = append(found.Findings, render.HeadlineOf(v, f))
		}
	}
	if own := r.own.take(o.Scope); own != nil {
		found.add(toldTo(t, *own))
	} else if r.own.suite == nil && !t.Failed() && !t.Skipped() {
		found.Doubts = doubtsOf(v) // the program's own checks may have options that lift them
	}
	test.Result.add(found)
	r.notes = appendNew(r.notes, render.Limitations(o)...)

	if test.outcome == nil || gaugedGrowth(o) >= gaugedGrowth(test.outcome) {
		test.outcome = o
	}
	test.Grew = test.Grew || r.own.suite == nil && mayHaveGrown(o)
}

// toldTo leaves out of its own checks' results what never reached a test, as in a test of a failure.
func toldTo(t *testing.T, own result) result {
	if !t.Failed() {
		own.Leaks, own.Findings = nil, nil
	}
	if !t.Failed() && !t.Skipped() {
		own.Doubts = nil
	}
	return own
}

// gaugedGrowth is 0 for an outcome of the trace.
func gaugedGrowth(o *outcome.Outcome) (bytes int64) {
	if o.Gauge == nil {
		return 0
	}
	return verdict.Bytes(o.Gauge.Parts)
}

// mayHaveGrown also holds for the doubts that a later run of the test, alone, would not have.
func mayHaveGrown(o *outcome.Outcome) bool {
	passing := []doubt.Cause{doubt.ContextNew, doubt.ContextChanged, doubt.FreedOlder, doubt.Overlapped}
	return o.Gauge != nil && (gaugedGrowth(o) > 0 || slices.ContainsFunc(passing, o.Figures[outcome.Leaks].Doubt.Is))
}

// endPass writes an ending after the last test, since TestMain may exit where the overlay has no hook.
func (r *recorder) endPass() {
	count, _ := strconv.Atoi(goruntime.TestFlag("test.count")) // it is a number
	settings := max(len(strings.FieldsFunc(goruntime.TestFlag("test.cpu"), func(r rune) bool { return r == ',' })), 1)
	stopsEarly := r.root.Failed() && goruntime.TestFlag("test.failfast") == "true"
	if r.own.suite != nil || r.passes < count*settings && !stopsEarly {
		return
	}
	patience := r.own.options().Grace
	if deadline, has := r.root.Deadline(); has {
		patience = min(patience, time.Until(deadline)/8)
	}
	r.writeEnding(false, patience)
}

func (r *recorder) exit() { r.writeEnding(true, r.own.options().Grace) }
