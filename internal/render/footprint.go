package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/verdict"
)

// footprintParts splits a footprint's peak, with the sites of what was asked for.
func footprintParts(o *outcome.Outcome, sites []string) []string {
	f := o.Footprint
	code := max(min(f.Code+o.InStacks(), f.Peak-f.Asked-f.InPools), 0)
	unexplained := max(f.Peak-f.Asked-f.InPools-code, 0)
	return slices.Concat([]string{"  " + About(f.Asked) + " asked for"}, sites, []string{
		"  " + About(f.InPools) + " idle or stranded in the driver's pools",
		"  " + About(code) + " for contexts, code and kernel stacks",
		"  " + About(unexplained) + " unexplained: rounding, and what the driver or a library keeps out of sight",
		"  " + About(f.Kept) + " of all that was kept after reclaim",
	})
}

// worthNoting is well above what the driver adds by itself now and then.
const worthNoting = 8 << 20

// hiddenGrowth is the part of the process's growth that nothing explains.
func hiddenGrowth(o *outcome.Outcome) int64 {
	if o.ProcessGrowth == nil {
		return 0
	}
	return o.ProcessGrowth.Grown - o.ProcessGrowth.Explained - o.Code()
}

// grewOutOfSight is only for runs after a warm-up, since a first call may keep anything.
func (n *noteList) grewOutOfSight() bool {
	return n.outcome.Warmed && hiddenGrowth(n.outcome) >= worthNoting
}

// processGrowth compares what the process took by the driver's count with what the ledger has.
func (n *noteList) processGrowth() {
	o := n.outcome
	growth := o.ProcessGrowth
	if growth == nil {
		return
	}
	hidden := hiddenGrowth(o)
	leaked := n.verdict.Has(verdict.Leak)
	switch {
	case leaked && hidden >= max(worthNoting, n.verdict.Leaked):
		n.addf("this process's device memory really grew by %s: what leaked may hold memory out of sight",
			About(growth.Grown))
	case n.grewOutOfSight():
		n.addf("after the warm-up this process's device memory grew by %s that nothing explains; "+
			"MaxFootprint limits it", About(hidden))
	case o.Footprint == nil && !leaked:
		return
	}
	readAfterEachRun := len(growth.AfterRuns) > 0 && len(growth.AfterRuns) == o.Runs-1
	if readAfterEachRun && growth.Grown >= worthNoting {
		n.growthByRun(append(slices.Clone(growth.AfterRuns), growth.Grown))
	}
}

// growthByRun takes the total growth after each run.
func (n *noteList) growthByRun(after []int64) {
	const shown = 8
	var added []string
	var before int64
	growth := ledger.Growth{}
	for i, bytes := range after {
		if i < shown {
			added = append(added, About(bytes-before))
		}
		growth.Add(i+1, bytes-before)
		before = bytes
	}
	if len(after) > shown {
		added = append(added, "...")
	}
	text := fmt.Sprintf("the runs added %s to this process's device memory", strings.Join(added, ", "))

	// This figure moves in large steps. Where the rows of a leak show another trend, they are right.
	trend := verdict.TrendOf(growth, len(after))
	_, leaksLevelOff := levelsOffAfter(n.verdict, n.verdict.Leaks)
	agrees := !n.verdict.Has(verdict.Leak) || leaksLevelOff == (trend.Shape == verdict.LevelledOff)
	switch {
	case !agrees:
	case trend.Shape == verdict.LevelledOff:
		text += fmt.Sprintf("; it levels off after run %d", trend.Last)
	case trend.Shape == verdict.Growing:
		text += "; it does not level off"
	}
	n.add(text)
}
