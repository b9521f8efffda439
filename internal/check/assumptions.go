package check

import (
	"slices"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/verdict"
)

// For most of its assumptions, package goruntime has a safe answer when Go breaks them, and a check only
// gets a note. This file is about the others: which checks depend on each, and for which figures.

type assumptions = []*goruntime.Assumption

// essential is what every check depends on.
var essential = assumptions{goruntime.GoroutineIDs, goruntime.HeapStaysPut}

// functionNames is what the keys of a baseline depend on.
var functionNames = assumptions{goruntime.LiteralNames, goruntime.CgoFrames, goruntime.CgoCalls}

// dependency says that some figures of a check cannot be trusted if one of some assumptions is broken.
type dependency struct {
	on        assumptions
	when      func(*Check) bool
	precision outcome.Precision
	figures   []outcome.Figure // nil for all
}

var dependencies = []dependency{
	{
		on:        essential,
		when:      func(*Check) bool { return true },
		precision: outcome.Unknown,
	},
	{ // Its own goroutines may have been taken for others', and a job under another's Context for its own.
		on:        assumptions{goruntime.Labels},
		when:      (*Check).sawOtherGoroutines,
		precision: outcome.Unknown,
	},
	{ // A queued call has no label, so the same goes for such a job.
		on:        assumptions{goruntime.CgoCalls},
		when:      func(c *Check) bool { return c.sawOtherGoroutines() && jobsHaveLabels.Load() },
		precision: outcome.Unknown,
	},
	{ // Nothing leads back to it from a subtest that has lost its label.
		on:        assumptions{goruntime.Creators},
		when:      (*Check).sawOtherGoroutines,
		precision: outcome.AtLeast,
	},
	{ // It may have been running while it was taken to be paused.
		on:        assumptions{goruntime.TestPauses},
		when:      func(c *Check) bool { return c.outcome.WasPaused && c.sawOtherGoroutines() },
		precision: outcome.AtLeast,
	},
	{ // What it left out may be the work of its own goroutines.
		on: assumptions{
			goruntime.Creators, goruntime.GoroutineList, goruntime.GoroutineRecord, goruntime.CgoCalls,
		},
		when:      func(c *Check) bool { return c.outcome.LeftWorkOut },
		precision: outcome.AtLeast,
	},
	{ // A finalizer's free may have been taken for the program's.
		on:        assumptions{goruntime.GoroutineRoots, goruntime.FinalizerRoots, goruntime.CgoCalls},
		when:      func(c *Check) bool { return c.plan.Asks(outcome.Finalized) },
		precision: outcome.AtLeast,
		figures:   []outcome.Figure{outcome.Finalized},
	},
	{ // So may a free that a finalizer passed to a worker.
		on:        assumptions{goruntime.FinalizerCounts},
		when:      func(c *Check) bool { return c.collected },
		precision: outcome.AtLeast,
		figures:   []outcome.Figure{outcome.Finalized},
	},
	{ // Without Go frames, a leak may be beneath a function that is ignored.
		on:        assumptions{goruntime.CgoCalls},
		when:      func(c *Check) bool { return c.plan.Ignores() && hasSuspects(&c.outcome) },
		precision: outcome.Unknown,
		figures:   []outcome.Figure{outcome.Leaks},
	},
	{ // And a leak from any line may have been taken to replace what the warm-up kept.
		on:        assumptions{goruntime.CgoCalls},
		when:      func(c *Check) bool { return c.outcome.FreedWarm && len(c.outcome.Alive) > 0 },
		precision: outcome.AtLeast,
		figures:   []outcome.Figure{outcome.Leaks},
	},
}

func (c *Check) sawOtherGoroutines() bool { return c.outcome.OthersCalled && !c.plan.WholeSuite }

func hasSuspects(o *outcome.Outcome) bool { return len(verdict.Suspects(o.Usage)) > 0 }

// doubtAbout names those of some assumptions that do not hold, or is nil.
func doubtAbout(some assumptions) *doubt.Doubt {
	var names []string
	for _, a := range some {
		if !a.Holds() {
			names = append(names, a.Name)
		}
	}
	if names == nil {
		return nil
	}
	return &doubt.Doubt{Cause: doubt.RuntimeChanged, Names: names}
}

// doubtAssumptions puts in doubt the figures of a closed check that depend on a broken assumption.
func (c *Check) doubtAssumptions() {
	o := &c.outcome
	o.Broken = goruntime.Broken()
	if o.Broken == nil {
		return
	}
	for _, dependency := range dependencies {
		why := doubtAbout(dependency.on)
		switch {
		case why == nil || !dependency.when(c):
		case dependency.figures == nil:
			o.DegradeAll(dependency.precision, why)
		default:
			o.Degrade(dependency.precision, why, dependency.figures...)
		}
	}
}

// doubtFunctionNames is for a check whose record has been read. Known leaks go by the names
// of functions, and so do parts of what Baseline records. Totals can be compared without them.
func doubtFunctionNames(plan Plan, o *outcome.Outcome) {
	why := doubtAbout(functionNames)
	if why == nil {
		return
	}
	recordsNames := plan.Recording && (plan.Baseline || hasSuspects(o))
	comparesNames := hasSuspects(o) && slices.ContainsFunc(plan.Recorded.Keys(), baseline.Key.IsLeak)
	if recordsNames || comparesNames {
		o.Degrade(outcome.Unknown, why, outcome.Leaks)
	}
}
