package measure

import (
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/reclaim"
	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/verdict"
)

func (c *Check) ladder() reclaim.Ladder {
	ladder := newLadder(c.device, c.scope, c.plan.Hooks)
	ladder.Wait, ladder.Left = c.watch.Wait, c.left
	return ladder
}

// reclaimBefore empties caches and collects older garbage, so that the figures do not depend on what ran before.
func (c *Check) reclaimBefore(afterWarmup bool) {
	ladder := c.ladder()
	ladder.Eager = true
	if len(c.plan.Counters) > 0 {
		ladder.Left = func() (bool, uint64) {
			_, progress := c.watch.Left()
			for _, counter := range c.plan.Counters {
				progress -= uint64(c.read(counter))
			}
			return true, progress
		}
		ladder.Trim = func() {}
	}
	if c.plan.WholeSuite {
		ladder.Hooks = nil // no test has set up what they empty
	}
	if _, err := ladder.Climb(); afterWarmup {
		c.fault(err)
	} else {
		c.hookFailed = err != nil // it may need what the test sets up later
	}
}

func (c *Check) reclaimAfter() {
	start := time.Now()
	c.awaitGoroutines(c.plan.Grace)
	ladder := c.ladder()
	ladder.Eager = c.hookFailed || c.plan.needsLaunches()
	ladder.Grace, ladder.Failing, ladder.GraceFirst = c.plan.Grace-time.Since(start), c.failing, c.plan.Asks(outcome.Finalized)
	ladder.Enough = func(idle int) bool { return idle >= reclaim.FewRounds && !ladder.GraceFirst && !c.failing() }
	pending, err := ladder.Climb()
	c.outcome.Pending = pending
	c.fault(err)
	if c.awaitGoroutines(0); c.plan.Asks(outcome.RealPeak) {
		c.fault(c.watch.Wait())
		ladder.Trim()
	}
}

func (c *Check) left() (left bool, progress uint64) {
	left, progress = c.watch.Left()
	for i := range c.outcome.Counters {
		counter := &c.outcome.Counters[i]
		counter.After = c.read(c.plan.Counters[i])
		left, progress = left || counter.After > counter.Before, progress-uint64(counter.After)
	}
	return left, progress
}

// peek is the verdict on the ledger as it stands.
func (c *Check) peek() *verdict.Verdict {
	o := outcome.Outcome{Counters: c.outcome.Counters}
	o.SetUsage(c.device.Ledger.Peek(c.scope))
	return verdict.Judge(c.plan.Limits, &o)
}

// failing reports whether what is still alive would keep the check from passing.
func (c *Check) failing() bool {
	left, progress := c.left()
	if !left || c.plan.OnlyCounts {
		return false
	}
	if !c.peeked || progress != c.peekedAt {
		v := c.peek()
		c.peeked, c.peekedAt = true, progress
		c.leaking = slices.ContainsFunc(v.Findings, func(f verdict.Finding) bool { return f.Kind == verdict.Leak || f.Kind == verdict.CounterGrew }) ||
			slices.ContainsFunc(v.Doubts, func(d verdict.Doubt) bool { return d.Is(doubt.StrayLeak) })
	}
	return c.leaking || c.watch.Growth() > c.plan.Max[outcome.Leaks]
}

// manyGoroutines is the number past which a census is worth rationing.
const manyGoroutines = 256

// lastCensus lets checks that time out together share one.
var lastCensus sync.Mutex

func census() stack.Census {
	if runtime.NumGoroutine() <= manyGoroutines {
		return stack.TakeCensus()
	}
	return stack.CheapCensus()
}

// awaitGoroutines settles the doubts about goroutines that turn out to have ended. It waits for each at most once.
func (c *Check) awaitGoroutines(limit time.Duration) {
	const ending = 20 * time.Millisecond // for one that has said that it is done
	l := c.device.Ledger
	settled := func() bool {
		if some, _ := l.MayEnd(c.scope); !some {
			return true
		}
		l.NoteEnded(stack.CheapCensus, false)
		_, fresh := l.MayEnd(c.scope)
		return !fresh || len(c.peek().Doubts) == 0
	}
	if !reclaim.Await(max(limit, ending), settled) {
		lastCensus.Lock()
		defer lastCensus.Unlock()
		if _, fresh := l.MayEnd(c.scope); fresh {
			l.NoteEnded(census, true)
		}
	}
}
