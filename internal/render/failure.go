package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/verdict"
)

// Failure is every finding, then totals, notes and doubts, and last the next steps. It is "" if there is no finding.
func Failure(v *verdict.Verdict) string {
	if len(v.Findings) == 0 {
		return ""
	}
	var lines, advice []string
	for i, each := range v.Findings {
		f := wordFinding(v, each)
		lines = append(lines, f.title(v.Outcome, i == 0))
		lines = append(lines, f.details...)
		if !slices.Contains(advice, f.advice) {
			advice = append(advice, f.advice)
		}
	}
	indented := slices.Concat(background(v), advice)
	return strings.Join(lines, "\n") + "\n  " + strings.Join(indented, "\n  ")
}

// background is what a failure says between its findings and its advice.
func background(v *verdict.Verdict) (lines []string) {
	o := v.Outcome
	if o.Total.Allocated.Count > 0 && !o.Partial {
		lines = append(lines, fmt.Sprintf("allocated %s, peak %s", Allocations(o.Total.Allocated), Bytes(o.Peak)))
	}
	lines = append(lines, notesOn(v)...)
	if hint := debugInfoHint(sitesOf(v)); hint != "" {
		lines = append(lines, hint)
	}
	for _, why := range Doubts(v) {
		lines = append(lines, "could not measure: "+why)
	}
	return lines
}

// sitesOf returns the sites that a failure shows, in its order.
func sitesOf(v *verdict.Verdict) (sites []*stack.Site) {
	for _, f := range v.Findings {
		if f.Kind == verdict.Leak {
			for _, h := range v.Leaks {
				sites = append(sites, h.Site)
			}
		}
		for _, s := range f.Sites {
			sites = append(sites, s.Site)
		}
	}
	return sites
}

// title is a finding's line in a failure. The first one also says which allocation was made to fail.
func (f finding) title(o *outcome.Outcome, first bool) string {
	text := f.headline
	if !f.namesDevice {
		text += SimulatedMark(o.Simulated)
	}
	if first && o.Injection != nil {
		text = circumstance(o.Injection) + ", " + text
	}
	return "gpumem: " + text
}

// Headline is the first line of a verdict's Failure, which it must have.
func Headline(v *verdict.Verdict) string { return wordFinding(v, v.Findings[0]).title(v.Outcome, true) }

// HeadlineOf is what one finding says, without its circumstances.
func HeadlineOf(v *verdict.Verdict, f verdict.Finding) string { return wordFinding(v, f).headline }

// EndedEarly is the Failure of a test that had failed or skipped before its verdict.
func EndedEarly(v *verdict.Verdict) string {
	return Failure(v) + "\n  (This may only follow from the test's ending early.)"
}
