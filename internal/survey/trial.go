package survey

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/env"
	"github.com/gpumem/gpumem/internal/reclaim"
	"github.com/gpumem/gpumem/internal/render"
)

// trial is the judging of one package, from its run and its repeats.
type trial struct {
	*supervisor
	*ending
	repeats     repeats
	lateRepeats repeats // these waited for late work
	file        baseline.File
	results     []result // in the order of Tests

	newRecords baseline.File // what an update is to store; see update.go
	replaced   map[recordPart]bool
	kept       []leftover
	standing   []leftover // leaks that stand, and are in one test's judgement
	unowned    []leftover // those that may be any of several tests'
}

// judgePackage returns a result for each test, and first one for the package.
func (s *supervisor) judgePackage(run exit) (results []result) {
	var e *ending
	var pids []int
	path := filepath.Base(render.PackageDir)
	for _, event := range run.events {
		path = cmp.Or(event.Package, path)
		if event.Ending != nil && (len(event.Ending.Tests) > 0 || !anyBegan(run.events)) {
			e = event.Ending
			pids = appendNew(pids, e.PID)
		}
	}
	var hasDied bool
	if running := stillRunning(run.events); e == nil || len(running) > 0 {
		results = withoutEnding(run, running)
		hasDied = !run.succeeded()
	} else {
		results = s.judgeEnding(e, run)
	}
	isStrict := env.Strict() || e != nil && e.Strict // TestMain may have set it
	for i := range results {
		r := &results[i]
		r.Package = path
		if len(pids) > 1 && r.Test != "" {
			r.Doubts = append(r.Doubts, "TestMain ran the tests in several processes, and only the last is judged; "+
				"run the command once for each")
		}
		if isStrict && len(r.Doubts) > 0 && !r.fails() && !hasDied {
			r.Strict = true
			r.addReport(render.Error(render.Unmeasured(r.Doubts...), true))
		}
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
	t.repeats = s.repeatEach(e, s.suspectsOf(e, file))
	t.lateRepeats = s.repeatEach(e, s.lateSuspectsOf(e, t.repeats))
	if s.interrupted {
		return nil
	}
	for i := range e.Tests {
		t.keepRecordedCaches(i)
		t.results = append(t.results, t.judgeTest(i))
	}
	for _, l := range e.Leftovers {
		t.account(l)
	}
	t.judgeRest(run.succeeded())
	if e.Updating && err == nil {
		t.update(store)
	}
	return append([]result{t.Outside}, t.results...)
}

func (e *ending) checkOf(test testRecord) baseline.Check {
	return baseline.Check{Test: test.ID.Name, Simulated: e.Outside.Simulated}
}

// judgeRunners leaves out those that have ended meanwhile. If TestMain went on out of the hooks' sight, it waits.
func (t *trial) judgeRunners() {
	reclaim.Await(runnerGrace, func() bool {
		t.Runners = slices.DeleteFunc(t.Runners, func(r runner) bool { return !isAlive(r.PID) })
		return len(t.Runners) == 0 || t.Final
	})
	for _, r := range t.Runners {
		t.Outside.Findings = append(t.Outside.Findings, r.String())
		t.Outside.addReport("gpumem: " + r.String() +
			"\n  End it and wait for it, as in a t.Cleanup. gpumem has not ended it.")
	}
}

func (t *trial) judgeTest(i int) result {
	test, repeat := t.Tests[i], t.repeats[i]
	r := test.Result
	r.Test, r.took, r.Peak = test.ID.Name, test.Took, test.Peak.Bytes
	if test.Failed {
		if !r.hasFinding() && test.Fallback != nil && test.Fallback.Report != "" {
			r.Doubts = append(r.Doubts, "the test failed by itself, so what it left may only follow from that")
		}
		return r
	}
	for _, finding := range r.Findings {
		r.addReport("gpumem: " + finding)
	}

	t.judgeLeaks(&r, test, t.repeatOf(i))
	t.judgePeak(&r, test, repeat)
	return r
}

// repeatOf returns the one that decides a test's leaks, or nil. That is the late one only if it found more.
func (t *trial) repeatOf(test int) *repeat {
	first, late := t.repeats[test], t.lateRepeats[test]
	if late != nil && len(late.Grown) > 0 && (first == nil || len(late.Grown) > len(first.Grown)) {
		return late
	}
	return first
}

func (t *trial) judgeLeaks(r *result, test testRecord, repeat *repeat) {
	j, evidence := test.Fallback, ""
	switch {
	case repeat == nil:
	case repeat.Spoiled == "":
		j, evidence = repeat.Judgement, fmt.Sprintf("these are the figures of one run, "+
			"and the test still added to them when it was repeated %s in a new process",
			render.Count(repeat.Runs, "time"))
		if t.Gauged {
			r.Doubts = nil // the repeat has settled those of the run
		}
	case j != nil && (j.Report != "" || len(j.Result.Known) > 0):
		r.Unproven = repeat.Spoiled
		evidence = "this may be a cache, but the leak stands: " + repeat.Spoiled
	}
	if j != nil {
		t.takeJudgement(r, test, j, evidence)
	}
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
		t.replace(recordPart{Check: t.checkOf(test), isLeaks: true}, j.Figures)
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
	if repeat != nil && repeat.Spoiled == "" {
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
		finding := fmt.Sprintf("the peak grew from %s to %s", render.Bytes(limit), render.Bytes(p.Bytes))
		r.Findings = append(r.Findings, finding)
		r.addReport(p.Report)
		if repeat.isSpoiled() {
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
