package survey

import (
	"maps"
	"slices"
	"time"

	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/ledger"
)

// What looks like a leak in a repeat may only be freed late. The suspects of one process share the wait for that:
// each has a provisional verdict, which is confirmed at the end if all that it left is still there. If some is gone,
// a later suspect may have freed it. So the supervisor has it repeated again, and then it waits by itself.

// mayBeFreedLate reports whether any line that leaks is worth a wait.
// One is not if it is on the test's own stack, and the first run left it too.
func (s *suspectRuns) mayBeFreedLate() bool {
	for name, line := range s.leaking() {
		if line.sample.Site.Root != goruntime.TestRoot || !slices.Contains(s.Lines, name) {
			return true
		}
	}
	return false
}

// awaitLateFrees is the wait of a suspect that shares none.
func (s *suspectRuns) awaitLateFrees(plan check.Plan) {
	if !s.mayBeFreedLate() {
		return
	}
	reclaimWhile(plan.Hooks, plan.Grace, func() bool {
		s.measureAgain()
		return s.mayBeFreedLate()
	})
	s.measureAgain()
}

func reclaimWhile(hooks []func(), grace time.Duration, isWorthIt func() bool) {
	d, _ := check.OpenDevice()                                      // the checks have been opened on it
	_, _ = check.ReclaimRest(d, hooks, grace, isWorthIt, isWorthIt) // each run has reported a fault
}

// provisional is a repeat that has yet to be confirmed.
type provisional struct {
	repeat
	since, until uint64 // by the ledger's clock
	ended        time.Time
	left         map[string]ledger.Amount // then
}

func (s *suspectRuns) provisionally() provisional {
	p := provisional{repeat: s.repeat, since: s.since, until: s.measuredAt, ended: time.Now()}
	p.left = map[string]ledger.Amount{}
	for name, line := range s.leaking() {
		p.left[name] = line.levels[s.runs-1]
	}
	return p
}

// stands reports whether its leaks are all among some remnants.
func (p *provisional) stands(remnants []ledger.Remnant, isExcused func(*ledger.Remnant) bool) bool {
	now := map[string]ledger.Amount{}
	for _, rem := range remnants {
		if rem.First <= p.since || rem.First > p.until || isExcused(&rem) {
			continue
		}
		line := lineOf(rem.Site)
		if _, leaks := p.left[line]; leaks {
			now[line] = now[line].Plus(rem.Amount)
		}
	}
	return maps.Equal(now, p.left)
}

// confirm comes after the last suspect.
func (r *repeater) confirm() {
	if len(r.provisional) == 0 {
		return
	}
	since, lastEnded := r.provisional[0].since, r.provisional[len(r.provisional)-1].ended
	anyStands := func() bool {
		remnants := ledger.Process().Remains(since)
		r.provisional = slices.DeleteFunc(r.provisional, func(p provisional) bool {
			return !p.stands(remnants, r.own.excuses)
		})
		return len(r.provisional) > 0
	}
	options := r.own.options()
	reclaimWhile(options.Hooks, options.Grace-time.Since(lastEnded), anyStands)
	if anyStands() {
		for _, p := range r.provisional {
			p.Provisional = false
			write(event{Repeated: &p.repeat})
		}
	}
}
