package check

import (
	"runtime"
	"sync"
	"time"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/reclaim"
	"github.com/gpumem/gpumem/internal/verdict"
)

// newLadder returns the steps that reclaim for the whole process. What finalizers free meanwhile is told to scope.
func newLadder(d *Device, scope *ledger.Scope, hooks []func()) reclaim.Ladder {
	left := func() (bool, uint64) {
		d.Source.CatchUp()
		return true, d.Ledger.Frees()
	}
	return reclaim.Ladder{
		Goal:       reclaim.Goal{Left: left, Enough: reclaim.ForOlderGarbage},
		Wait:       d.Source.Wait,
		Hooks:      hooks,
		Trim:       func() { d.Source.EachDevice(d.Meter.Trim) }, // if the driver is busy, the memory just stays
		Collecting: func() { d.Ledger.Collecting(scope) },
		Collected: func(finalizersRan bool) {
			d.Source.CatchUp()
			d.Ledger.Collected(scope, finalizersRan)
		},
	}
}

// ladder returns the steps that reclaim for this check alone.
func (c *Check) ladder() reclaim.Ladder {
	ladder := newLadder(c.device, c.scope, c.plan.Hooks)
	ladder.Wait, ladder.Left = c.watch.Wait, c.left
	return ladder
}

// reclaimBefore empties caches and collects older garbage, so that the figures do not depend on what ran before.
func (c *Check) reclaimBefore() {
	ladder := c.ladder()
	ladder.Eager = true
	if len(c.plan.Counters) > 0 {
		// A counter has no first reading yet to get back to, so all of it may be garbage.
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
	_, err := ladder.Climb()
	if c.plan.Warmup > 0 {
		c.fault(err)
	} else {
		c.hookFailed = err != nil // it may need what the test sets up later
	}
}

// reclaimAfter gets back what the block has let go of. It tries harder if the check would otherwise fail.
func (c *Check) reclaimAfter() {
	start := time.Now()
	grace := c.grace()
	c.awaitGoroutines(grace)

	explicitFree := c.plan.Asks(outcome.Finalized)
	ladder := c.ladder()
	ladder.Eager = c.hookFailed || c.plan.limitsWork() || c.hooksMayEmptyAPool()
	ladder.Grace = grace - time.Since(start)
	ladder.GraceFirst = explicitFree
	ladder.Failing = c.failing
	ladder.Enough = func(idleRounds int) bool {
		return idleRounds >= reclaim.FewRounds && !explicitFree && !c.failing()
	}
	ladder.Done = func(step outcome.Step) { c.collected = c.collected || step == outcome.Collect }
	pending, err := ladder.Climb()
	c.outcome.Pending = pending
	c.fault(err)

	c.awaitGoroutines(0)
	if c.plan.Asks(outcome.FootprintPeak) { // the ladder does not trim if nothing is left
		c.fault(c.watch.Wait())
		ladder.Trim()
	}
}

// hooksMayEmptyAPool reports whether the hooks could end the doubt about a library's pinned pool. Under ExplicitFree
// the doubt must stay, since a finalizer may have put the blocks back.
func (c *Check) hooksMayEmptyAPool() bool {
	if len(c.plan.Hooks) == 0 || c.plan.Asks(outcome.Finalized) {
		return false
	}
	c.device.Source.CatchUp()
	return c.verdictNow().HasDoubt(doubt.PinnedPool)
}

// left is the check's reclaim.Goal. It reads the counters anew.
func (c *Check) left() (left bool, progress uint64) {
	left, progress = c.watch.Left()
	for i := range c.outcome.Counters {
		counter := &c.outcome.Counters[i]
		counter.After = c.read(c.plan.Counters[i])
		left = left || counter.After > counter.Before
		progress -= uint64(counter.After)
	}
	return left, progress
}

// verdictNow is the verdict on the ledger as it stands.
func (c *Check) verdictNow() *verdict.Verdict {
	o := outcome.Outcome{Counters: c.outcome.Counters}
	o.SetUsage(c.device.Ledger.Peek(c.scope))
	return verdict.Judge(c.plan.Limits, &o)
}

// peek is what failing last found. It holds until something is freed.
type peek struct {
	taken, leaking bool
	progress       uint64
}

// failing reports whether what is still alive would keep the check from passing.
func (c *Check) failing() bool {
	left, progress := c.left()
	if !left || c.plan.OnlyCounts {
		return false
	}
	if !c.lastPeek.taken || c.lastPeek.progress != progress {
		v := c.verdictNow()
		leaks := v.Has(verdict.Leak) || v.Has(verdict.CounterGrew)
		c.lastPeek = peek{taken: true, leaking: leaks || v.HasDoubt(doubt.StrayLeak), progress: progress}
	}
	return c.lastPeek.leaking || c.watch.Growth() > c.plan.Max[outcome.Leaks]
}

// census lists the goroutines. With many it is rationed, and may then be nil.
func census() goruntime.Census {
	const few = 256 // too quick to be worth rationing
	if runtime.NumGoroutine() <= few {
		return goruntime.TakeCensus()
	}
	return goruntime.CheapCensus()
}

// lastCensus lets checks that time out together share one.
var lastCensus sync.Mutex

// awaitGoroutines settles the doubts about goroutines that turn out to have ended. It waits for each at most once.
func (c *Check) awaitGoroutines(limit time.Duration) {
	const ending = 20 * time.Millisecond // for one that has said that it is done
	l := c.device.Ledger
	settled := func() bool {
		if some, _ := l.MayEnd(c.scope); !some {
			return true
		}
		l.NoteEnded(goruntime.CheapCensus, false)
		_, fresh := l.MayEnd(c.scope)
		return !fresh || len(c.verdictNow().Doubts) == 0
	}
	if reclaim.Await(max(limit, ending), settled) {
		return
	}
	lastCensus.Lock()
	defer lastCensus.Unlock()
	if _, fresh := l.MayEnd(c.scope); fresh {
		l.NoteEnded(census, true)
	}
}
