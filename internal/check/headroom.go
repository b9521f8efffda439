package check

import (
	"cmp"
	"testing"

	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/lastwords"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/render"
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
		return nil, err
	}
	h := &headroom{}
	h.lastWords, h.endLastWords = lastWordsFor(plan.Name, plan.TB)
	return h, nil
}

// lastWordsFor returns the place for a refusal that the process may die of. It lasts until the end
// of the test, which may trip over what the refusal left after the check. With no test it lasts until end.
func lastWordsFor(name string, t testing.TB) (words *lastwords.Words, end func()) {
	words = &lastwords.Words{Speaker: name}
	end = func() { words.End(goruntime.Panicking()) }
	if t == nil {
		return words, end
	}
	t.Cleanup(end)
	return words, func() {}
}

// shrinkCard comes before any of the block has run. It does nothing the second time.
func (c *Check) shrinkCard() {
	h := c.headroom
	if h == nil || h.stop != nil {
		return
	}
	c.reclaimOlder()
	name := c.plan.Name
	onRefusal := func(r ledger.Refusal) { h.lastWords.Set(render.DiedOfRefusal(name, r)) }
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
	defer h.endLastWords()
	if h.stop == nil {
		return
	}
	o := &c.outcome
	o.Headroom = h.stop()
	why := o.Headroom.Doubt
	if len(o.Headroom.Refusals) > 0 { // the block may have made the first context, and only in one is the proof whole
		why = cmp.Or(c.device.Source.(outcome.Injector).ProveInjection(), why)
	}
	o.Degrade(outcome.Unknown, why, outcome.Room)
}

// logHeadroom is for a test that ends with no verdict, perhaps because of what it was or was not refused.
func logHeadroom(t testing.TB, o *outcome.Outcome) {
	if t != nil && o.Headroom != nil && !goruntime.Panicking() {
		t.Helper()
		t.Log(render.Log(render.HeadroomWithoutVerdict(o)))
	}
}
