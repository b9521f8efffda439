package render

import (
	"cmp"
	"fmt"
	"runtime"
	"strconv"
	"strings"

	"slices"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/verdict"
)

// Doubt is a doubt's cause and fix, or "" for nil.
func Doubt(d *doubt.Doubt) string { return wordDoubt(d, false) }

// DoubtOf is Doubt without advice that the check follows already.
func DoubtOf(o *outcome.Outcome, d *doubt.Doubt) string { return wordDoubt(d, o.Warmed) }

func wordDoubt(d *doubt.Doubt, warmed bool) string {
	if d == nil {
		return ""
	}
	warmUpAdvice := ", or use Warmup(1)"
	if warmed {
		warmUpAdvice = ""
	}
	library := cmp.Or(d.Library, &known.Library{})
	contents := "its tensors"
	if library.Scratch {
		contents = "how much is in use"
	}
	reportAdvice := ", or report its blocks with NewPool"
	if d.Because != nil && !d.Because.Is(doubt.HookUnplaced) {
		reportAdvice = "" // it does not make up for hooks that have failed
	}
	because := Doubt(d.Because)
	var aside string
	if d.Because != nil {
		aside = " (" + because + ")"
	}
	return strings.NewReplacer(
		"{warm}", warmUpAdvice,
		"{report}", reportAdvice,
		"{library}", library.Name,
		"{switch}", library.Switch,
		"{contents}", contents,
		"{ran}", library.Ran,
		"{aside}", aside,
		"{device}", strconv.Itoa(d.Device),
		"{count}", number(d.Count),
		"{bytes}", Bytes(d.Count),
		"{hex}", fmt.Sprintf("%#x", d.Count),
		"{bound}", number(d.Bound),
		"{names}", List(d.Names),
		"{err}", fmt.Sprint(d.Err),
		"{because}", because,
		"{go}", runtime.Version(),
	).Replace(causes[d.Cause])
}

// Doubts is each limit that could not be measured, with the cause and the fix.
func Doubts(v *verdict.Verdict) (texts []string) {
	for _, d := range v.Doubts {
		var limits []string
		for _, f := range d.Figures {
			limits = append(limits, figures[f].limit)
		}
		text := whyUnmeasured(v.Outcome, d)
		if len(limits) > 0 {
			text = List(limits) + ": " + text
		}
		texts = append(texts, text)
	}
	return texts
}

// whyUnmeasured is DoubtOf with what the verdict knows besides, such as how much is in doubt.
func whyUnmeasured(o *outcome.Outcome, d verdict.Doubt) string {
	aboutBudget := len(d.Figures) > 0 && figures[d.Figures[0]].format != nil
	switch {
	case d.Cause == doubt.StrayLeak:
		largest := d.Alive[0]
		why := &doubt.Doubt{Cause: d.Cause, Names: possibleOwners(largest)}
		return fmt.Sprintf("%v from %s %s", Total(d.Alive), Where(largest.Site), Doubt(why))
	case d.Cause == doubt.Starved:
		why := &doubt.Doubt{Cause: d.Cause, Names: []string{Where(d.At)}}
		return fmt.Sprintf("%v from %s %s", Total(d.Alive), Where(d.Alive[0].Site), Doubt(why))
	case d.Cause == doubt.Strays && aboutBudget:
		most := figures[d.Figures[0]].format(d.Most)
		return fmt.Sprintf("strays that may belong to any of several tests could bring it to %s; %s", most, strayFix)
	case o.Gauge != nil && slices.Contains(d.Figures, outcome.Leaks):
		return DoubtOf(o, d.Doubt) + "; for the ledger: " + Doubt(o.Gauge.Fallback)
	}
	return DoubtOf(o, d.Doubt)
}

func possibleOwners(h ledger.Holding) []string {
	names := slices.Compact(slices.Clone(h.Candidates))
	if len(h.Candidates) < 2 {
		names = append(names, "the tests beside it")
	}
	return names
}
