package check

import (
	"cmp"
	"slices"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/outcome"
)

var allocationFigures = []outcome.Figure{outcome.Peak, outcome.Allocs, outcome.AllocBytes, outcome.Totals}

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
}

// doubtPools doubts the figures that a known library's pool hides.
func (c *Check) doubtPools() {
	o := &c.outcome
	untraced, leaks := c.device.Preloaded, outcome.AtLeast
	if o.Gauge != nil {
		untraced, leaks = known.Loaded(), outcome.Unknown // a new slab looks like growth
	}
	for _, library := range known.Libraries {
		why := c.poolDoubt(library, slices.Contains(untraced, library))
		o.Degrade(outcome.AtLeast, why, allocationFigures...)
		o.Degrade(outcome.AtLeast, why, outcome.Finalized)
		if len(c.plan.Counters) == 0 { // a Counter sees inside the pool
			o.Degrade(leaks, why, outcome.Leaks)
		}
	}
}

// poolDoubt is about a library whose pool hides its blocks. untraced says that it may have slabs that we never saw.
func (c *Check) poolDoubt(library *known.Library, untraced bool) *doubt.Doubt {
	pool := c.outcome.Pools[library]
	reported := pool.Reported || untraced && c.outcome.Pools[nil].Reported
	switch {
	case reported, slices.ContainsFunc(c.plan.Ignore, library.IsNamed):
		return nil
	case pool.On:
		return &doubt.Doubt{Cause: doubt.PoolOn, Library: library}
	case untraced && !pool.Off && !library.StartedSwitchedOff():
		return &doubt.Doubt{Cause: doubt.PoolUnknown, Library: library}
	}
	return nil
}
