package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/verdict"
)

// footprintParts splits a footprint's peak, with the sites of what was asked for.
func footprintParts(o *outcome.Outcome, sites []string) []string {
	f := o.Footprint
	code := max(min(o.Code(), f.Peak-f.Asked-f.InPools), 0)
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

// processGrowth compares what the process took by the driver's count with what the ledger has.
func (n *noteList) processGrowth() {
	o := n.outcome
	growth := o.ProcessGrowth
	if growth == nil {
		return
	}
	hidden := growth.Grown - growth.Explained - o.Code()
	leaked := n.verdict.Has(verdict.Leak)
	switch {
	case leaked && hidden >= max(worthNoting, n.verdict.Leaked):
		n.addf("this process's device memory really grew by %s: what leaked may hold memory out of sight",
			About(growth.Grown))
	case o.Warmed && hidden >= worthNoting:
		n.addf("after the warm-up this process's device memory grew by %s that nothing explains; "+
			"MaxFootprint limits it", About(hidden))
	case o.Footprint == nil && !leaked:
		return
	}
	readAfterEachRun := len(growth.AfterRuns) > 0 && len(growth.AfterRuns) == o.Runs-1
	if readAfterEachRun && growth.Grown >= worthNoting {
		n.add(growthByRun(append(slices.Clone(growth.AfterRuns), growth.Grown)))
	}
}

// growthByRun takes the total growth after each run. It has levelled off if the later half of the runs added nothing.
func growthByRun(after []int64) string {
	const shown = 8
	var added []string
	var before int64
	lastToGrow := 0
	for run, bytes := range after {
		if run < shown {
			added = append(added, About(bytes-before))
		}
		if bytes > before {
			lastToGrow = run + 1
		}
		before = bytes
	}
	if len(after) > shown {
		added = append(added, "...")
	}
	trend := "it does not level off"
	if 2*lastToGrow <= len(after) {
		trend = fmt.Sprintf("it levels off after run %d", lastToGrow)
	}
	return fmt.Sprintf("the runs added %s to this process's device memory; %s", strings.Join(added, ", "), trend)
}
