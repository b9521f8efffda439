package survey

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/reclaim"
	"github.com/gpumem/gpumem/internal/render"
)

// trial is the judging of one package, from its run and its repeats.
type trial struct {
	*supervisor
	*ending
	repeats repeats
	file    baseline.File
	results []result // in the order of Tests

	newRecords baseline.File // what an update is to store; see ratchet.go
	replaced   map[recordPart]bool
	kept       []leftover
	unowned    []leftover // leaks that stand, and may be any of several tests'
}

// judgePackage returns a result for each test, and first one for the package.
func (s *supervisor) judgePackage(run exit) (results []result) {
	var e *ending
	path := filepath.Base(render.PackageDir)
	for _, event := range run.events {
		e, path = cmp.Or(event.Ending, e), cmp.Or(event.Package, path)
	}
	if running := stillRunning(run.events); e == nil || len(running) > 0 {
		results = withoutEnding(run, running)
	} else {
		results = s.judgeEnding(e, run)
	}
	for i := range results {
		results[i].Package = path
	}
	return results
}

func (s *supervisor) judgeEnding(e *ending, run exit) []result {
	t := &trial{supervisor: s, ending: e, newRecords: baseline.File{}, replaced: map[recordPart]bool{}}
	for _, finding := range t.Outside.Findings {
		t.Outside.addReport("gpumem: " + finding)
	}
	store := &baseline.Store{Dir: e.StoreDir}
	file, err := store.Read()
	if err != nil {
		t.Outside.failWith(err.Error())
	}
	if run.Signaled() || run.stopped {
		t.Outside.failWith(fmt.Sprintf("the test binary died after its last test (%v)", run))
	}
	t.file = file
	t.judgeRunners()
	t.repeats = s.repeatSuspects(e, file)
	if s.interrupted {
		return nil
	}
	for i := range e.Tests {
		t.results = append(t.results, t.judgeTest(i))
	}
	for _, l := range e.Leftovers {
		t.account(l)
	}
	t.judgeRest(run.succeeded())
	if e.Updating && err == nil {
		t.update(store)
	}
	results := append([]result{t.Outside}, t.results...)
	for i := range results {
		if r := &results[i]; e.Strict && len(r.Doubts) > 0 && !r.fails() {
			r.Strict = true
			r.addReport(render.Error(render.Unmeasured(r.Doubts...), true))
		}
	}
	return results
}

func (e *ending) checkOf(test testRecord) baseline.Check {
	return baseline.Check{Test: test.ID.Name, Simulated: e.Outside.Simulated}
}

// judgeRunners leaves out those that a TestMain has ended out of the hooks' sight.
func (t *trial) judgeRunners() {
	if !t.Final {
		reclaim.Await(runnerGrace, func() bool {
			t.Runners = slices.DeleteFunc(t.Runners, func(r runner) bool { return !isAlive(r.PID) })
			return len(t.Runners) == 0
		})
	}
	for _, r := range t.Runners {
		t.Outside.Findings = append(t.Outside.Findings, r.String())
		t.Outside.addReport("gpumem: " + r.String() + "\n  End it and wait for it, as in a t.Cleanup. gpumem has not ended it.")
	}
}

func (t *trial) judgeTest(i int) result {
	test, repeat := t.Tests[i], t.repeats[i]
	r := test.Result
	r.Test, r.took, r.Peak = test.ID.Name, test.Took, test.Peak.Bytes
	if test.Failed {
		if !r.hasFinding() && test.Stands != nil && test.Stands.Report != "" {
			r.Doubts = append(r.Doubts, "the test failed by itself, so what it left may only follow from that")
		}
		return r
	}
	for _, finding := range r.Findings {
		r.addReport("gpumem: " + finding)
	}

	j, evidence := test.Stands, ""
	switch {
	case repeat == nil || repeat.onlyForLateWork && len(repeat.Grown) == 0:
	case repeat.Spoiled == "":
		j, evidence = repeat.Judgement, fmt.Sprintf("these are the figures of one run, "+
			"and the test still added to them when it was repeated %s in a new process", render.Count(repeat.Runs, "time"))
		if t.Gauged {
			r.Doubts = nil // the repeat has settled those of the run
		}
	case j != nil && (j.Report != "" || len(j.Result.Known) > 0):
		r.Unproven = repeat.Spoiled
		evidence = "this may be a cache, but the leak stands: " + repeat.Spoiled
	}
	if j != nil {
		t.takeJudgement(&r, test, j, evidence)
	}
	t.judgePeak(&r, test, repeat)
	return r
}

func (t *trial) takeJudgement(r *result, test testRecord, j *judgement, evidence string) {
	found := j.Result
	if len(test.Result.Doubts) == 0 && j.Report == "" && !t.Gauged {
		found.Doubts = nil // the test's own checks have lifted them
	}
	if test.Skipped {
		found.Fixed = nil
	}
	r.add(found)
	if j.Report != "" {
		r.addReport(j.Report)
		if evidence != "" {
			r.addReport("gpumem: " + evidence)
		}
		t.keepPictures(r, j.Pictures)
	}
	if j.Figures != nil && (!test.Skipped || len(j.Figures) > 0 && t.file[t.checkOf(test)] == nil) {
		t.replace(t.checkOf(test), true, j.Figures)
	}
}

// keepPictures moves a failure's pictures to where go test -artifacts puts the tests' own files.
func (t *trial) keepPictures(r *result, from string) {
	if from == "" {
		return
	}
	parent, err := filepath.Abs(filepath.Join(t.flag("outputdir"), "_artifacts"))
	var dir string
	if err == nil {
		err = os.MkdirAll(parent, fs.ModePerm)
	}
	if err == nil {
		dir, err = os.MkdirTemp(parent, "gpumem-")
	}
	if err == nil {
		err = os.CopyFS(dir, os.DirFS(from))
	}
	r.addReport(render.Pictures(filepath.Join(dir, "gpumem"), err))
}

func (t *trial) judgePeak(r *result, test testRecord, repeat *repeat) {
	var repeated []peak
	if repeat != nil && repeat.Spoiled == "" && !repeat.onlyForLateWork {
		repeated = repeat.Peaks
	}
	if t.Updating && t.Peaks {
		t.recordPeak(r, test, repeat, repeated)
		return
	}
	limit, isRecorded := t.file[t.checkOf(test)][peakKey]
	if !isRecorded || !r.Measured || test.Peak.Most <= limit {
		return
	}
	p := test.Peak
	if len(repeated) > 0 {
		p = lowest(repeated)
	}
	switch {
	case p.Bytes > limit:
		r.Findings = append(r.Findings, fmt.Sprintf("the peak grew from %s to %s", render.Bytes(limit), render.Bytes(p.Bytes)))
		r.addReport(p.Report)
		if repeat != nil && repeat.Spoiled != "" {
			r.Unproven = repeat.Spoiled
			r.addReport("gpumem: this may be a cache that fills, but the peak stands: " + repeat.Spoiled)
		}
	case t.Gauged:
		r.Doubts = appendNew(r.Doubts, recordNeedsTrace("a peak"))
	case p.Most > limit:
		why := cmp.Or(p.Doubt, "it may include the work of the tests beside it; run it alone")
		r.Doubts = appendNew(r.Doubts, "its recorded peak: "+why)
	}
}

// account gives a leftover its place: it is a leak, known, or kept.
func (t *trial) account(l leftover) {
	owner := &t.Outside
	if l.Sure {
		owner = &t.results[l.Tests[0]]
	}
	switch l.Fate {
	case overhead: // the ending has it, by its keeper
	case permitted:
		owner.Known = append(owner.Known, l.siteTotal)
	case reported:
		owner.Leaks = append(owner.Leaks, l.siteTotal)
		if l.Sure && owner.report == "" && !t.Tests[l.Tests[0]].Failed {
			owner.addReport("gpumem: it made some of the leaks that the package's own check has reported above")
		}
	default:
		t.accountByRepeats(l, owner)
	}
}

func (t *trial) accountByRepeats(l leftover, owner *result) {
	var isUnproven bool
	for _, test := range l.Tests {
		if t.Tests[test].Failed {
			return // it may only follow from that
		}
		if r := t.repeats[test]; r != nil {
			isUnproven = isUnproven || r.Spoiled != "" && l.Fate == suspected
			l.Amount = r.lessLeak(l.Line, l.Amount, t.Tests[test].Runs)
		}
	}
	for _, earlier := range l.Earlier {
		if r := t.repeats[earlier.Test]; r != nil && r.waited {
			isUnproven = isUnproven || r.Spoiled != "" && earlier.Starter
			l.Amount = r.lessLeak(l.Line, l.Amount, t.Tests[earlier.Test].Runs)
		}
	}
	switch {
	case l.Count == 0, isUnproven && l.Sure: // it is in a test's judgement
	case isUnproven:
		t.unowned = append(t.unowned, l)
	default:
		owner.Kept = append(owner.Kept, l.siteTotal)
		t.kept = append(t.kept, l)
	}
}

// lessLeak takes from what a line has left as much as the test leaks there in so many runs, over all calls.
func (r *repeat) lessLeak(line string, left ledger.Amount, runs int) ledger.Amount {
	if r.accounted == nil {
		r.accounted = map[string]ledger.Amount{}
	}
	each, done := r.Grown[line], r.accounted[line]
	taken := ledger.Amount{
		Count: min(left.Count, each.Count*runs-done.Count),
		Bytes: min(left.Bytes, each.Bytes*int64(runs)-done.Bytes),
	}
	r.accounted[line] = done.Plus(taken)
	return ledger.Amount{Count: left.Count - taken.Count, Bytes: left.Bytes - taken.Bytes}
}

// stillRunning returns the tests that began and did not end, the last to begin first.
func stillRunning(events []event) (names []string) {
	running := map[testID]int{}
	for _, e := range slices.Backward(events) {
		switch {
		case e.Ended != nil:
			running[*e.Ended]--
		case e.Began != nil:
			running[*e.Began]++
			if running[*e.Began] > 0 {
				names = append(names, e.Began.Name)
			}
		}
	}
	return names
}

// withoutEnding is the results of a run that died, or that exited where no hook is.
func withoutEnding(run exit, running []string) []result {
	var outside result
	why := "the test binary exited before gpumem could see what was left; have TestMain return, or call os.Exit itself"
	switch {
	case len(running) > 0:
		text := fmt.Sprintf("the test binary died in %s (%v)", render.Line(running[0]), run)
		if len(running) > 1 {
			text += ", or in a parallel test that had begun: " + render.Line(render.List(running[1:]))
		}
		outside.failWith(text)
		why = "the test binary died before its end"
	case run.Signaled() || run.stopped:
		outside.failWith(fmt.Sprintf("the test binary died outside any test (%v)", run))
		why = "the test binary died before its end"
	case len(run.events) == 0 && run.succeeded():
		outside.Doubts = []string{"the test binary did not get the variable " + orderVariable + "; have -exec pass it on"}
	}
	results := []result{outside}
	var seen []testID
	for _, e := range run.events {
		if e.Began != nil && !slices.Contains(seen, *e.Began) {
			seen = append(seen, *e.Began)
			results = append(results, result{Test: e.Began.Name, Doubts: []string{why}})
		}
	}
	return results
}

func (r *result) addReport(text string) { r.report = strings.TrimPrefix(r.report+"\n"+text, "\n") }

func (r *result) failWith(finding string) {
	r.Findings = append(r.Findings, finding)
	r.addReport("gpumem: " + finding)
}
