package render

import (
	"fmt"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/verdict"
)

// Chart is a picture of a block's memory.
type Chart struct {
	Title, Verdict string
	Usage          *ledger.Usage
	Limit          int64 // or verdict.Unlimited
	LimitName      string
	Footprint      int64 // its peak, or 0
}

// NewChart returns the chart of a verdict that has a finding. It has room for one limit.
func NewChart(title string, v *verdict.Verdict) Chart {
	chart := Chart{Title: title, Verdict: Headline(v), Usage: v.Outcome.Usage}
	limit := outcome.Leaks
	chart.LimitName = "MaxLeak"
	if v.Asks(outcome.Peak) {
		limit = outcome.Peak
		chart.LimitName = "MaxPeak"
	}
	if f := v.Outcome.Footprint; f != nil {
		chart.Footprint = f.Peak
		exceeded := f.Peak > v.Max[outcome.FootprintPeak]
		if exceeded || !v.Asks(outcome.Peak) {
			limit = outcome.FootprintPeak
			chart.LimitName = "MaxFootprint"
		}
	}
	chart.Limit = v.Max[limit]
	return chart
}

// Pictures says where a failure's pictures are, or why there are none.
func Pictures(stem string, err error) string {
	if err != nil {
		return fmt.Sprintf("gpumem: no pictures of this failure: %v", err)
	}
	return fmt.Sprintf("gpumem: open the chart in a browser, and the profile with go tool pprof:\n"+
		"  %s.svg\n  %[1]s.pprof", Line(stem))
}
