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
	return slices.Concat([]string{"  " + About(f.Asked) + " asked for"}, sites, []string{
		"  " + About(f.InPools) + " idle or stranded in the driver's pools",
		"  " + About(code) + " for contexts, code and kernel stacks",
		"  " + About(max(f.Peak-f.Asked-f.InPools-code, 0)) + " unexplained: rounding, and what the driver or a library keeps out of sight",
		"  " + About(f.Kept) + " of all that was kept after reclaim",
	})
}

// worthNoting is well above what the driver adds by itself now and then.
const worthNoting = 8 << 20

// realNotes compares what the process really took with what the ledger has.
func realNotes(v *verdict.Verdict) (notes []string) {
	o := v.Outcome
	if o.ProcessGrowth == nil {
		return nil
	}
	hidden := o.ProcessGrowth.Grown - o.ProcessGrowth.Explained - o.Code()
	switch leaked := slices.ContainsFunc(v.Findings, func(f verdict.Finding) bool { return f.Kind == verdict.Leak }); {
	case leaked && hidden >= max(worthNoting, v.Leaked):
		notes = append(notes, fmt.Sprintf("this process's device memory really grew by %s: what leaked may hold memory out of sight", About(o.ProcessGrowth.Grown)))
	case o.Warmed && hidden >= worthNoting:
		notes = append(notes, fmt.Sprintf("after the warm-up this process's device memory grew by %s that nothing explains; MaxFootprint limits it", About(hidden)))
	case o.Footprint == nil && !leaked:
		return nil
	}
	if len(o.ProcessGrowth.AfterRuns) > 0 && len(o.ProcessGrowth.AfterRuns) == o.Runs-1 && o.ProcessGrowth.Grown >= worthNoting {
		notes = append(notes, eachRun(append(slices.Clone(o.ProcessGrowth.AfterRuns), o.ProcessGrowth.Grown)))
	}
	return notes
}

func eachRun(after []int64) string {
	const shown = 8
	var added []string
	var before int64
	last := 0
	for run, bytes := range after {
		if run < shown {
			added = append(added, About(bytes-before))
		}
		if bytes > before {
			last = run + 1
		}
		before = bytes
	}
	if len(after) > shown {
		added = append(added, "...")
	}
	trend := "it does not level off"
	if 2*last <= len(after) {
		trend = fmt.Sprintf("it levels off after run %d", last)
	}
	return fmt.Sprintf("the runs added %s to this process's device memory; %s", strings.Join(added, ", "), trend)
}
