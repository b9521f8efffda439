package check

import (
	"cmp"
	"testing"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/lastwords"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/stack"
)

// headroom is the state of a check that has that option.
type headroom struct {
	lastWords    *lastwords.Words
	endLastWords func()                   // for when the check closes
	stop         func() *outcome.Headroom // nil until the card has been shrunk
}

// newHeadroom returns nil for a plan without the option. Its error keeps the block from running on the real card.
func newHeadroom(plan Plan) (*headroom, error) {
	if !plan.Asks(outcome.Room) {
		return nil, nil
	}
	if err := proveInjection(); err != nil {
		return nil, render.WithoutHeadroom(err, plan.WholeSuite)
	}
	h := &headroom{}
	h.lastWords, h.endLastWords = lastWordsFor(plan)
	return h, nil
}

// lastWordsFor returns the place for a refusal that the process may die of. It lasts until the end
// of the test, which may trip over what the refusal left after the check. With no test it lasts until end.
func lastWordsFor(plan Plan) (words *lastwords.Words, end func()) {
	words = &lastwords.Words{Speaker: plan.Name}
	endsWithTest := plan.Test.CleanUpLast(func() {
		if !goruntime.StillPanicking() { // a test's panic is the process's end
			words.End(false)
		}
	})
	if endsWithTest {
		return words, func() {}
	}
	return words, func() { words.End(goruntime.StillPanicking()) } // the caller may or may not recover
}

func setLastWords(words *lastwords.Words, refusal string, site *stack.Site) {
	words.Set(lastwords.Message{AfterDeath: render.DiedAfter(refusal, site), InAdvance: render.MayDieOf(refusal, site)})
}

// shrinkCard comes before any of the block has run. It does nothing the second time.
func (c *Check) shrinkCard() {
	h := c.headroom
	if h == nil || h.stop != nil {
		return
	}
	c.reclaimOlder()
	name := c.plan.Name
	if c.plan.WholeSuite {
		name = "this package's tests"
	}
	onRefusal := func(r ledger.Refusal) { setLastWords(h.lastWords, render.Refusal(name, r), r.Site) }
	injector := c.device.Source.(outcome.Injector) // proveInjection has checked
	h.stop = injector.Shrink(c.scope, c.plan.Max[outcome.Room], onRefusal)
}

// reclaimOlder frees the garbage and the caches of earlier tests. Later on, that would make room for the block.
func (c *Check) reclaimOlder() {
	l := c.device.Ledger
	l.WarmUp(c.scope, true)
	defer l.WarmUp(c.scope, false)
	ladder := newLadder(c.device, c.scope, c.plan.Hooks)
	ladder.Wait = c.watch.Wait
	if c.plan.WholeSuite {
		ladder.Hooks = nil // no test has set up what they empty
	}
	_, _ = ladder.Climb() // what goes wrong does so again in the reclaims that count
	c.device.Source.CatchUp()
}

// restoreCard must come before the scope closes.
func (c *Check) restoreCard() {
	h := c.headroom
	if h == nil {
		return
	}
	h.endLastWords()
	if h.stop != nil {
		c.outcome.Headroom = h.stop()
	}
}

// doubtHeadroom is for a check that has closed.
func (c *Check) doubtHeadroom() {
	o, h := &c.outcome, c.outcome.Headroom
	if h == nil {
		return
	}
	if len(h.Refusals) > 0 { // the block may have made the first context, and only in one is the proof whole
		h.Doubt = cmp.Or(c.device.Source.(outcome.Injector).ProveInjection(), h.Doubt)
	}
	if h.OthersSlab && h.WasBypassed(o.Peak) {
		h.Doubt = cmp.Or(h.Doubt, doubt.Of(doubt.OthersSlab))
	}
	o.Degrade(outcome.Unknown, h.Doubt, outcome.Room)
}

// logHeadroom is for a test that ends with no verdict, perhaps because of what it was or was not refused.
func logHeadroom(t testing.TB, o *outcome.Outcome) {
	if t != nil && o.Headroom != nil && !goruntime.StillPanicking() {
		t.Helper()
		t.Log(render.Log(render.HeadroomWithoutVerdict(o)))
	}
}
