package measure

import (
	"slices"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
)

var allocationFigures = []outcome.Figure{outcome.Peak, outcome.Allocs, outcome.AllocBytes, outcome.Totals}

// addDoubts adds those that depend on the plan or the test, whichever the source.
func (c *Check) addDoubts() {
	o := &c.outcome
	o.DegradeAll(outcome.Unknown, runtimeDoubt())
	if c.plan.Test.ParallelSubtests() > c.subtests && !c.plan.ToTheEnd {
		o.DegradeAll(outcome.AtLeast, doubt.Of(doubt.ParallelSubtests))
	}
	if o.DegradeAll(outcome.AtLeast, c.counterDoubt); c.counterDoubt != nil {
		o.Counters = nil
	}
	if c.labelLost && o.LeftOut != (ledger.Tally{}) {
		o.DegradeAll(outcome.AtLeast, doubt.Of(doubt.LabelLost))
	}
	if len(o.UnseenStreams) > 0 && o.Gauge == nil {
		o.DegradeAll(outcome.AtLeast, &doubt.Doubt{Cause: doubt.UnseenStream, Count: int64(o.UnseenStreams[0])})
	}
	if o.SlabCounted {
		o.Degrade(outcome.Unknown, doubt.Of(doubt.SlabCounted), allocationFigures...)
	}
	if o.Pending.Is(doubt.FinalizersSlow) && (len(o.Survivors) > 0 || o.Gauge != nil) {
		o.Degrade(outcome.Unknown, o.Pending, outcome.Leaks)
	}
	untraced, precision := c.device.Preloaded, outcome.AtLeast
	if o.Gauge != nil {
		untraced, precision = known.Loaded(), outcome.Unknown // a new slab looks like growth
	}
	for _, library := range known.Libraries {
		d := c.poolDoubt(library, slices.Contains(untraced, library))
		if o.Degrade(outcome.AtLeast, d, append(allocationFigures[:4:4], outcome.Finalized)...); len(c.plan.Counters) == 0 {
			o.Degrade(precision, d, outcome.Leaks)
		}
	}
}

// poolDoubt is about a library whose pool hides its blocks. untraced says that it may have slabs that we never saw.
func (c *Check) poolDoubt(library *known.Library, untraced bool) *doubt.Doubt {
	switch state := c.outcome.Pools[library]; {
	case state.Reported, untraced && c.outcome.Pools[nil].Reported, slices.ContainsFunc(c.plan.Ignore, library.IsNamed):
		return nil
	case state.On:
		return &doubt.Doubt{Cause: doubt.PoolOn, Library: library}
	case untraced && !state.Off && !library.StartedSwitchedOff():
		return &doubt.Doubt{Cause: doubt.PoolUnknown, Library: library}
	}
	return nil
}
