package check

import (
	"slices"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/ledger"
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

var dependencies = []struct {
	on        assumptions
	when      func(*Check) bool
	precision outcome.Precision
	figures   []outcome.Figure // nil for all
}{
	{essential, func(*Check) bool { return true }, outcome.Unknown, nil},

	// Its own goroutines may then have been taken for others'.
	{assumptions{goruntime.Labels}, (*Check).sawOtherGoroutines, outcome.AtLeast, nil},
	{assumptions{goruntime.Creators}, func(c *Check) bool { return c.labelLost }, outcome.AtLeast, nil},
	{
		assumptions{goruntime.Creators, goruntime.GoroutineRecord, goruntime.CgoCalls},
		(*Check).leftWorkOut,
		outcome.AtLeast, nil,
	},

	// A finalizer's free may then have been taken for the program's.
	{
		assumptions{goruntime.GoroutineRoots, goruntime.FinalizerRoots, goruntime.CgoCalls},
		func(c *Check) bool { return c.plan.Asks(outcome.Finalized) },
		outcome.AtLeast, []outcome.Figure{outcome.Finalized},
	},
	{
		assumptions{goruntime.FinalizerCounts},
		func(c *Check) bool { return c.collected },
		outcome.AtLeast, []outcome.Figure{outcome.Finalized},
	},

	// Without Go frames, a leak may be beneath a function that is ignored.
	{
		assumptions{goruntime.CgoCalls},
		func(c *Check) bool { return c.plan.Ignores() && hasSuspects(&c.outcome) },
		outcome.Unknown, []outcome.Figure{outcome.Leaks},
	},
}

func (c *Check) sawOtherGoroutines() bool { return c.outcome.OthersCalled && !c.plan.WholeSuite }

func (c *Check) leftWorkOut() bool { return c.outcome.LeftOut != (ledger.Tally{}) }

func hasSuspects(o *outcome.Outcome) bool { return len(verdict.Suspects(o.Alive)) > 0 }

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
