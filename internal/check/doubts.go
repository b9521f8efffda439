package check

import (
	"cmp"
	"slices"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/outcome"
)

var allocationFigures = []outcome.Figure{
	outcome.Peak, outcome.PinnedPeak, outcome.Allocs, outcome.AllocBytes, outcome.Totals,
}

// addDoubts adds those that depend on the plan or the test, whichever the source.
func (c *Check) addDoubts() {
	o := &c.outcome
	c.doubtAssumptions()
	if c.startedSubtests != nil && c.startedSubtests() {
		o.DegradeAll(outcome.AtLeast, doubt.Of(doubt.ParallelSubtests))
	}
	// A finalizer that is blocked, or re-arms itself, is the program's fault. In these two cases it may only be late.
	mayYetFree := o.Pending.Is(doubt.FinalizersSlow) || o.Pending.Is(doubt.RuntimeChanged)
	if mayYetFree && slices.ContainsFunc(o.Counters, func(c outcome.Counter) bool { return c.After > c.Before }) {
		c.counterDoubt = cmp.Or(c.counterDoubt, o.Pending)
	}
	if c.counterDoubt != nil {
		o.DegradeAll(outcome.AtLeast, c.counterDoubt)
		o.Counters = nil
	}
	if o.LeftWorkOut && c.labelLost {
		o.DegradeAll(outcome.AtLeast, doubt.Of(doubt.LabelLost))
	} else if o.LeftWorkOut && o.AgeUnknown {
		o.DegradeAll(outcome.AtLeast, doubt.Of(doubt.AgeUnknown))
	}
	if len(o.UnseenStreams) > 0 && o.Gauge == nil {
		o.DegradeAll(outcome.AtLeast, &doubt.Doubt{Cause: doubt.UnseenStream, Count: int64(o.UnseenStreams[0])})
	}
	if o.SlabCounted {
		o.Degrade(outcome.Unknown, doubt.Of(doubt.SlabCounted), allocationFigures...)
	}
	if mayYetFree && (o.Gauge != nil || hasSuspects(o)) {
		o.Degrade(outcome.Unknown, o.Pending, outcome.Leaks)
	}
	c.doubtPools()
	c.doubtPinnedPools()
}
