package survey

import (
	"cmp"
	"os"
	"slices"
	"time"

	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/env"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/reclaim"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/verdict"
)

// This file is the end of the user's run: one reclaim, and then all that is still alive, by the test that made it.

// writeEnding waits for late work and late frees for as long as its patience.
func (r *recorder) writeEnding(final bool, patience time.Duration) {
	defer check.KeepThread()()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running > 0 {
		return // a test is ending the process
	}
	e := &ending{
		PID: os.Getpid(), Final: final, Gauged: isGauged(), Strict: env.Strict(), Updating: env.Updating(),
		Benchmarked: goruntime.TestFlag("test.bench")+goruntime.TestFlag("test.fuzz") != "",
		Selection:   check.Selection(), StoreDir: check.Store().Dir,
		Reordered: r.overlapped || !slices.Contains([]string{"", "off"}, goruntime.TestFlag("test.shuffle")),
	}
	e.Outside.Notes = slices.Clone(r.notes)
	var remnants []ledger.Remnant
	if d, _ := check.OpenDevice(); d != nil { // the tests have reported the error
		remnants = r.reclaim(d, e, patience)
		e.Outside.Simulated = d.Simulated
		e.Runners = findRunners(d, final, &e.Outside)
		if r.setUpTooLate {
			e.Outside.Doubts = append(e.Outside.Doubts, "init or TestMain set a CUDA_ variable after the trace had "+
				"started CUDA, so the tests may have run without it; set it outside, or name it in the source")
		}
		if d.OlderContext {
			e.Outside.Notes = append(e.Outside.Notes, "the GPU was in use before the trace began, so what init "+
				"or TestMain made until then is not listed; docs/repository.md says when that happens")
		}
	}
	r.own.mu.Lock()
	defer r.own.mu.Unlock()
	r.sort(remnants, e)
	r.addOwnChecks(e)
	e.Spare = r.spare
	write(event{Ending: e})
}

// reclaim returns what remains after it.
func (r *recorder) reclaim(d *check.Device, e *ending, patience time.Duration) []ledger.Remnant {
	// Each wait counts from the last test's end, so a second ending seldom waits again.
	var lastEnd time.Time
	for _, run := range r.runs {
		if run.ended.After(lastEnd) {
			lastEnd = run.ended
		}
	}
	usedGPU := slices.ContainsFunc(r.tests, func(t *recordedTest) bool { return t.Result.Measured })
	if usedGPU {
		awaitGoroutines(r.olderGoroutines, patience-time.Since(lastEnd))
	}
	d.Source.CatchUp()
	evicted := d.Ledger.Evicted()

	anyLeft := func() bool { return len(d.Ledger.Remains(0)) > 0 }
	anySuspected := func() bool {
		return slices.ContainsFunc(d.Ledger.Remains(0), func(rem ledger.Remnant) bool {
			return isSuspected(&rem) && !rem.TornDown
		})
	}
	pending, err := check.ReclaimRest(d, r.own.options().Hooks, patience-time.Since(lastEnd), anyLeft, anySuspected)
	if err != nil && r.own.suite == nil {
		e.Outside.addError(err)
	}
	if pending != nil {
		e.Outside.Notes = append(e.Outside.Notes, render.Doubt(pending))
	}
	remnants := d.Ledger.Remains(0)
	if r.spare == nil { // what TestMain frees afterwards is no eviction
		r.spare = spareFigures(evicted, remnants)
	}
	return remnants
}

// awaitGoroutines waits for those that are not in the census, while they run or sleep. They may yet use the GPU.
func awaitGoroutines(older goruntime.Census, limit time.Duration) {
	if older != nil && limit > 0 {
		reclaim.Await(limit, func() bool { return !goruntime.AnyBusy(older) })
	}
}

// isLibraryOwned reports whether a library or a pool keeps a holding for itself.
func isLibraryOwned(h *ledger.Holding) bool { return h.Use.IsOverhead() || h.Use == known.Working }

func isSuspected(rem *ledger.Remnant) bool {
	mayBeATests := len(rem.Tests) > 0 || rem.Starter != nil
	return mayBeATests && !rem.Judged && !rem.Warm && !isLibraryOwned(&rem.Holding)
}

// sort fills in the ending's leftovers and tests.
func (r *recorder) sort(remnants []ledger.Remnant, e *ending) {
	var libraryOwned []ledger.Holding
	leftBy := map[*testRun][]ledger.Holding{}
	for _, rem := range remnants {
		if isLibraryOwned(&rem.Holding) && !r.own.leftOutside[rem.Site.Line()] {
			libraryOwned = append(libraryOwned, rem.Holding)
		}
		l, isListed := r.leftoverOf(&rem)
		if !isListed {
			continue
		}
		e.Leftovers = append(e.Leftovers, l)
		if l.Fate == suspected && l.Sure {
			run := r.runs[rem.Tests[0]]
			leftBy[run] = append(leftBy[run], rem.Holding)
		}
	}
	usage := &ledger.Usage{Alive: libraryOwned, Runs: 1}
	for _, k := range verdict.Judge(verdict.NoLeak(), &outcome.Outcome{Usage: usage}).Keepings() {
		e.Outside.Overhead = append(e.Outside.Overhead, render.Keeping(k, false))
	}

	worst := map[*recordedTest][]ledger.Holding{} // with -count, a record is still for one run
	for run, left := range leftBy {
		other := worst[run.test]
		if cmp.Or(cmp.Compare(verdict.Bytes(left), verdict.Bytes(other)), len(left)-len(other)) > 0 {
			worst[run.test] = left
		}
	}
	for _, test := range r.tests {
		e.Tests = append(e.Tests, test.judged(worst[test]))
	}
}

// judged returns the test's record, with what is to be said if no repeat tells more.
func (t *recordedTest) judged(left []ledger.Holding) testRecord {
	record := t.testRecord
	if t.outcome == nil {
		return record
	}
	record.Peak.explain(t.ID.Name, t.highest)
	if len(left) > 0 || t.Grew || t.Result.Measured && recordOf(t.ID.Name, t.outcome.Simulated) != nil {
		record.Fallback = judge(t.plan, t.outcome, left)
		record.Fallback.Result.Doubts = slices.DeleteFunc(record.Fallback.Result.Doubts, func(text string) bool {
			return len(left) == 0 && !t.Grew && !slices.Contains(t.Result.Doubts, text) // its own checks have lifted it
		})
	}
	return record
}

func (r *recorder) leftoverOf(rem *ledger.Remnant) (l leftover, isListed bool) {
	line := rem.Site.Line()
	switch {
	case r.own.leftOutside[line] && rem.Judged:
		l.Fate = reported
	case isLibraryOwned(&rem.Holding):
		l.Fate = overhead
		// Nearly every test of a framework adds some of these, and they leak only along with something else.
		isRoutine := rem.Use == known.Code || rem.Kind == ledger.Event
		if isRoutine || rem.Warm || rem.TornDown || r.own.suite != nil && r.own.settled[line] {
			return l, false
		}
	case rem.Judged && r.own.leftInTests[line]:
		return l, false // it is among its test's own findings
	case rem.Judged:
		l.Fate = permitted
	case isSuspected(rem):
		l.Fate = suspected
	case rem.TornDown:
		return l, false
	default:
		l.Fate = kept
	}
	l.Line = lineOf(rem.Site)
	l.IsOwnModule = rem.Kind == ledger.Module && rem.Site.Library == nil
	if l.Fate != overhead { // a library's symbols take long to read
		l.siteTotal, l.Function = siteTotalOf(&rem.Holding), rem.Site.UsersFunction()
	}
	for _, scope := range rem.Tests {
		l.Tests = appendNew(l.Tests, r.runs[scope].test.index)
	}
	startedByAnother := rem.Starter != nil && !slices.Equal(l.Tests, []int{r.runs[rem.Starter].test.index})
	l.Sure = len(l.Tests) == 1 && !rem.Shared && !startedByAnother
	mayBeLate := rem.Site.Root != goruntime.TestRoot && (rem.Stray || len(rem.Tests) == 0 || rem.Shared)
	if mayBeLate && !rem.Warm && (l.Fate == suspected || l.Fate == kept) {
		l.Earlier = r.earlierTests(rem)
	}
	return l, true
}

// These bound the search for the test behind work that came after its end.
const (
	maxEarlier  = 8
	maxLateness = 2 * time.Second
)

func (r *recorder) earlierTests(rem *ledger.Remnant) (tests []earlierTest) {
	notBefore, notAfter := time.Time{}, time.Now() // the ledger has no times, so these are those of the tests around it
	if len(rem.Tests) > 0 {
		notBefore, notAfter = r.runs[rem.Tests[0]].began, r.runs[rem.Tests[len(rem.Tests)-1]].ended
	}
	scopes := ledger.Process().EndedBefore(rem.Last, maxEarlier)
	if rem.Starter != nil {
		scopes = appendNew([]*ledger.Scope{rem.Starter}, scopes...)
	}
	for _, scope := range scopes {
		run, isStarter := r.runs[scope], scope == rem.Starter
		if isStarter || notBefore.Sub(run.ended) < maxLateness {
			wait := min(max(notAfter.Sub(run.ended), 0), maxLateness)
			tests = append(tests, earlierTest{Test: run.test.index, Wait: wait, Starter: isStarter})
		}
	}
	return tests
}

// addOwnChecks adds what they said outside the tests. CheckMain's leaks are among the leftovers, with their tests.
func (r *recorder) addOwnChecks(e *ending) {
	outside := r.own.outside
	e.Outside.Raised = r.own.raised
	e.Outside.Findings = appendNew(e.Outside.Findings, outside.Findings...)
	isReported := func(l leftover) bool { return l.Fate == reported }
	if !slices.ContainsFunc(e.Leftovers, isReported) {
		e.Outside.Leaks = outside.Leaks // they have been freed since
	}
	for i := range e.Tests {
		e.Tests[i].Result.Doubts = appendNew(slices.Clone(e.Tests[i].Result.Doubts), outside.Doubts...)
	}
}
