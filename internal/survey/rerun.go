package survey

import (
	"slices"
	"testing"
	"time"

	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/verdict"
)

// confirm runs a suspect again, and returns the verdict without the caches that only its first run filled.
func (s *testSurvey) confirm(plan check.Plan, first *verdict.Verdict, suspect bool) *verdict.Verdict {
	t := s.t
	if t.Helper(); !suspect || t.Failed() || t.Skipped() {
		return first
	}
	test := goruntime.TestOf(t)
	before, beside := liveByLine(), test != nil && test.ParallelDepth() > 0
	o, why := s.again(first)
	var second *verdict.Verdict
	if o != nil {
		// What merely took the place of the first run's is a cache too. But a worker's
		// line is the same for all tests, so beside others the free may have been theirs.
		after := liveByLine()
		for i := range o.Alive {
			h := &o.Alive[i]
			was, is := before[h.Site.Line()], after[h.Site.Line()]
			shared := (beside || test.ParallelDepth() > 0) && h.Site.TestFunction() == ""
			noMore := is.Count > 0 && is.Count <= was.Count && is.Bytes <= was.Bytes
			h.LevelledOff = noMore && !shared && !h.TornDown && len(verdict.Suspects(&ledger.Usage{Alive: o.Alive[i : i+1]})) > 0
		}
		if second = check.Judge(plan, o); len(second.Findings) == 0 && slices.ContainsFunc(second.Doubts, func(d verdict.Doubt) bool { return !usedNoGPU(d) }) {
			why = repeatUnmeasured
		}
	}
	s.result.Repeat = why
	if why != 0 {
		t.Log("gpumem: this test " + keepsFirstVerdict(why))
		return first
	}
	repeated := map[string]bool{}
	for _, h := range verdict.Suspects(o.Usage) {
		repeated[h.Site.Line()] = true
	}
	caches := slices.DeleteFunc(verdict.Suspects(first.Outcome.Usage), func(h ledger.Holding) bool {
		return repeated[h.Site.Line()]
	})
	if len(caches) > 0 {
		s.result.Caches = siteTotals(caches)
		t.Log(cachesNote(caches))
	}
	if len(second.Findings) > 0 {
		t.Log(secondRunNote)
	}
	o.Warmed = true // so that nothing advises a warm-up
	return second
}

func liveByLine() map[string]ledger.Amount {
	defer check.KeepThread()()
	live := map[string]ledger.Amount{}
	if d, err := check.Ready(); err == nil {
		holdings, _ := d.Source.Holdings() // without them nothing counts as replaced
		for _, h := range holdings.Live {
			live[h.Site.Line()] = live[h.Site.Line()].Plus(h.Amount)
		}
	}
	return live
}

// again runs the test where its failure, its panic or its hanging does no harm. It returns the outcome, or why there is none.
func (s *testSurvey) again(first *verdict.Verdict) (*outcome.Outcome, repeat) {
	run := goruntime.TestOf(s.t).Apart()
	if run == nil {
		return nil, repeatImpossible
	}
	if surveyed.folder != "" {
		// A second run may yet end the process. The command then starts it again, and this time we do not try.
		if old, _ := surveyed.folder.get(&s.result); old.Repeat == repeatCrashed {
			return nil, old.Repeat
		}
		s.take(first)
		pending := s.result
		pending.Repeat, pending.Rerunning = repeatCrashed, true
		_ = surveyed.folder.put(&pending) // leave reports a folder that cannot be written
	}

	var o *outcome.Outcome
	ended, resume := make(chan repeat, 2), s.resume
	go func() {
		why := repeatSkipped
		run(func(parent *testing.T) {
			parent.Cleanup(func() {
				if goruntime.Panicking() {
					ended <- repeatPanicked
					select {} // once this returns, package testing ends the process
				}
			})
		}, func(t *testing.T) {
			err := s.check(t, func(_ check.Plan, second *outcome.Outcome) {
				if t.Failed() {
					why = repeatFailed
				} else if !t.Skipped() {
					o, why = second, 0
				}
			})
			if resume(); err == nil {
				s.test(t)
			}
		})
		ended <- why
	}()
	limit := 5*time.Second + 3*time.Since(s.began)
	if deadline, has := s.t.Deadline(); has {
		limit = min(limit, time.Until(deadline)/2)
	}
	select {
	case why := <-ended:
		if why != 0 {
			return nil, why
		}
		return o, 0
	case <-time.After(limit):
		return nil, repeatHung
	}
}
