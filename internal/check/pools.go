package check

import (
	"slices"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
)

// doubtPools doubts the figures that a known library's pool hides, where its hooks did not see inside it.
func (c *Check) doubtPools() {
	o := &c.outcome
	untraced, leaks := c.device.Preloaded, outcome.AtLeast
	if o.Gauge != nil {
		untraced, leaks = known.Loaded(), outcome.Unknown // a new slab looks like growth
	}
	for _, library := range known.Libraries {
		c.doubtBlocksLeftOut(library)
		why := c.poolFacts(library, slices.Contains(untraced, library)).doubt()
		if library.Scratch {
			o.Degrade(outcome.AtLeast, why, outcome.Peak, outcome.Totals)
			continue
		}
		precision := outcome.AtLeast
		if o.HookStates[library].Doubt.Is(doubt.HookDisagrees) {
			precision = outcome.Unknown // blocks whose return was missed have been counted for too long
		}
		o.Degrade(precision, why, allocationFigures...)
		o.Degrade(outcome.AtLeast, why, outcome.Finalized)
		if len(c.plan.Counters) == 0 { // a Counter sees inside the pool
			o.Degrade(leaks, why, outcome.Leaks)
		}
	}
}

// doubtBlocksLeftOut is for a check that takes no strays. It can tell its blocks from others' only by their goroutine.
func (c *Check) doubtBlocksLeftOut(library *known.Library) {
	o := &c.outcome
	var why *doubt.Doubt
	switch pool := o.Pools[library]; {
	case len(c.plan.Streams) > 0 && pool.Used:
		why = &doubt.Doubt{Cause: doubt.BlocksOffStreams, Library: library}
	case o.LeftWorkOut && pool.UsedNatively:
		why = &doubt.Doubt{Cause: doubt.BlocksOfThreads, Library: library}
	}
	o.Degrade(outcome.AtLeast, why, allocationFigures...)
	if o.LeftWorkOut && !library.Scratch {
		o.Degrade(outcome.AtLeast, why, outcome.Leaks)
	}
}

// poolFacts is all that bears on whether a library's pool hid blocks from a check.
type poolFacts struct {
	library *known.Library
	slabs   ledger.PoolState
	hooks   outcome.HookState

	untraced     bool // it may have slabs that we never saw
	switchedOff  bool // such slabs are not to be feared
	takenCareOf  bool // the user tells us of its blocks, or has said that they do not matter
	deviceWorked bool // the check launched or copied something
}

func (c *Check) poolFacts(library *known.Library, untraced bool) poolFacts {
	o := &c.outcome
	f := poolFacts{library: library, slabs: o.Pools[library], hooks: o.HookStates[library], untraced: untraced}
	f.switchedOff = f.slabs.Off || untraced && !f.hooks.Heard && library.StartedSwitchedOff()
	// Once hooks fail, the ledger forgets their blocks, and a user's pool inside one looks like a report of them all.
	hooksFailed := f.hooks.Heard && f.hooks.Doubt != nil
	reported := !hooksFailed && (f.slabs.Reported || untraced && o.Pools[nil].Reported)
	f.takenCareOf = reported || slices.ContainsFunc(c.plan.Ignore, library.IsNamed)
	f.deviceWorked = len(o.Kernels) > 0 || o.Total.Copied > 0
	return f
}

// doubt returns nil if the pool hid nothing.
func (f poolFacts) doubt() *doubt.Doubt {
	why := f.hooks.Doubt
	if f.hooks.Placed && why == nil && f.slabs.On && !f.slabs.Hooked {
		why = &doubt.Doubt{Cause: doubt.HookBypassed, Library: f.library} // none of its slabs has had a block
	}
	// With slabs that we never saw, silence is all that would show of hooks which are never called.
	isTooSilent := f.untraced && !f.hooks.Heard && f.deviceWorked
	// A pool of scratch has no switch, and without its symbols its slabs pass for any other memory.
	mayHaveScratch := f.library.Scratch && f.slabs.TookMemory
	isOn := f.slabs.On || why != nil && (mayHaveScratch || f.hooks.Heard && !f.slabs.Off)
	switch {
	case f.takenCareOf, f.hooks.Placed && why == nil && !isTooSilent:
		return nil
	case isOn:
		return &doubt.Doubt{Cause: doubt.PoolOn, Library: f.library, Because: why}
	case f.untraced && !f.switchedOff:
		return &doubt.Doubt{Cause: doubt.PoolUnknown, Library: f.library, Because: why}
	}
	return nil
}

// uninjectedPool is for FailEachAlloc, which cannot make a block fail. It returns nil if the run had none.
func (c *Check) uninjectedPool() *doubt.Doubt {
	for _, library := range known.Libraries {
		untraced := slices.Contains(c.device.Preloaded, library)
		onlySlabsMatter := len(c.plan.Counters) > 0 || c.poolFacts(library, untraced).takenCareOf
		if c.outcome.Pools[library].Used && !library.Scratch && !onlySlabsMatter {
			return &doubt.Doubt{Cause: doubt.PoolNotInjected, Library: library}
		}
	}
	return nil
}
