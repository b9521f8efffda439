package gpumemtest

import (
	"slices"
	"testing"
	"time"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/measure"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/testinfo"
	"github.com/gpumem/gpumem/internal/verdict"
)

// confirm runs a suspect again, and returns the verdict without the caches that only its first run filled.
func (s *testSurvey) confirm(plan measure.Plan, first *verdict.Verdict, suspect bool) *verdict.Verdict {
	t := s.t
	if t.Helper(); !suspect || t.Failed() || t.Skipped() {
		return first
	}
	test := testinfo.Of(t)
	before, beside := liveByLine(), test != nil && test.ParallelDepth() > 0
	o, why := s.again(first)
	var second *verdict.Verdict
	if o != nil {
		// What merely took the place of the first run's is a cache too. But a worker's
		// line is the same for all tests, so beside others the free may have been theirs.
		after := liveByLine()
		o.Survivors = slices.DeleteFunc(o.Survivors, func(h ledger.Holding) bool {
			was, is := before[h.Site.Line()], after[h.Site.Line()]
			shared := (beside || test.ParallelDepth() > 0) && h.Site.TestFunction() == ""
			return !h.TornDown && !shared && is.Count > 0 && is.Count <= was.Count && is.Bytes <= was.Bytes
		})
		if second = judge(plan, o); len(second.Findings) == 0 && slices.ContainsFunc(second.Doubts, func(d verdict.Doubt) bool { return !usedNoGPU(d) }) {
			why = render.SecondUnmeasured
		}
	}
	if s.result.Once = why; why != "" {
		t.Log("gpumem: this test " + render.Once(why))
		return first
	}
	repeated := map[string]bool{}
	for _, h := range o.Survivors {
		repeated[h.Site.Line()] = true
	}
	if caches := slices.DeleteFunc(slices.Clone(first.Outcome.Survivors), func(h ledger.Holding) bool { return repeated[h.Site.Line()] }); len(caches) > 0 {
		s.result.Caches = render.Sites(caches)
		t.Log(render.Caches(caches))
	}
	if len(second.Findings) > 0 {
		t.Log(render.Twice)
	}
	o.Warmed = true // so that nothing advises a warm-up
	return second
}

func liveByLine() map[string]ledger.Amount {
	defer measure.KeepThread()()
	live := map[string]ledger.Amount{}
	if d, err := measure.Device(); err == nil {
		holdings, _ := d.Source.Holdings() // without them nothing counts as replaced
		for _, h := range holdings.Live {
			live[h.Site.Line()] = live[h.Site.Line()].Plus(h.Amount)
		}
	}
	return live
}

// again runs the test where its failure, its panic or its hanging does no harm. It returns the outcome, or why there is none.
func (s *testSurvey) again(first *verdict.Verdict) (*outcome.Outcome, string) {
	var run func(around, test func(*testing.T))
	if test := testinfo.Of(s.t); test != nil {
		run = test.Apart()
	}
	if run == nil {
		return nil, render.SecondImpossible
	}
	if surveyed.folder != "" {
		// A second run may yet end the process. The command then starts it again, and this time we do not try.
		if old, _ := surveyed.folder.Get(&s.result); old.Once == render.SecondCrashed {
			return nil, old.Once
		}
		s.take(first)
		pending := s.result
		pending.Once, pending.Rerunning = render.SecondCrashed, true
		_ = surveyed.folder.Put(&pending) // leave reports a folder that cannot be written
	}

	var o *outcome.Outcome
	ended, resume := make(chan string, 2), s.resume
	go func() {
		why := render.SecondSkipped
		run(func(parent *testing.T) {
			parent.Cleanup(func() {
				if stack.Panicking() {
					ended <- render.SecondPanicked
					select {} // once this returns, package testing ends the process
				}
			})
		}, func(t *testing.T) {
			err := s.check(t, func(_ measure.Plan, second *outcome.Outcome) {
				if t.Failed() {
					why = render.SecondFailed
				} else if !t.Skipped() {
					o, why = second, ""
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
		if why != "" {
			return nil, why
		}
		return o, ""
	case <-time.After(limit):
		return nil, render.SecondHung
	}
}
