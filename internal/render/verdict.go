package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/verdict"
)

const reuse = "Reuse buffers or work in place, or raise the limit."

// figures holds each figure's limit and fields of Report, and for a budget the words of its finding.
var figures = [outcome.Figures]struct {
	limit, fields    string
	format           func(int64) string
	headline, advice string
}{
	outcome.Leaks:         {limit: "leaks", fields: "Leaked"},
	outcome.Peak:          {"MaxPeak", "Peak", Bytes, "held %s at the peak", "Free some of these sooner, or raise the limit."},
	outcome.Allocs:        {"MaxAllocs", "", number, "the number of allocations was %s", reuse},
	outcome.AllocBytes:    {"MaxAllocBytes", "", Bytes, "allocated %s", reuse},
	outcome.Copied:        {"MaxCopied", "Copies", Bytes, "copied %s between host and device", "Keep the data on the device, or raise the limit."},
	outcome.FootprintPeak: {"MaxFootprint", "", Bytes, "this process's device memory rose by %s", "Free sooner, wait for a stream before allocating again on it, or raise the limit."},
	outcome.Totals:        {limit: "allocations", fields: "Allocs Allocated Pinned"},
	outcome.Finalized:     {limit: "ExplicitFree", fields: "Finalized"},
	outcome.HeapLeaks:     {limit: "DeviceHeap"},
	outcome.Traffic:       {limit: "Traffic"},
}

// finding is a verdict.Finding in words.
type finding struct {
	headline string
	details  []string
	advice   string
}

func word(v *verdict.Verdict, f verdict.Finding) finding {
	o := v.Outcome
	switch f.Kind {
	case verdict.Leak:
		return leakFinding(v, f)
	case verdict.Misuse:
		return misuseFinding(o.Misuses[f.Index])
	case verdict.Growth:
		return growthFinding(o, f)
	case verdict.OverBudget:
		return budgetFinding(o, f)
	case verdict.OverBaseline:
		return overBaseline(v, f)
	case verdict.NoBaseline:
		return noBaseline(v)
	case verdict.Finalizer:
		return finding{finalized(f.Sites) + " was freed only by a finalizer or cleanup, which ExplicitFree forbids", sharesTable(f.Sites),
			"Free it when you are done with it: the collector does not know that the device is filling up."}
	case verdict.HeapLeak:
		return heapFinding(o, o.Heaps[f.Index])
	case verdict.CounterGrew:
		return finding{fmt.Sprintf("counter %q grew by %d, from %d to %d", o.Counters[f.Index].Name, f.Value-f.Bound, f.Bound, f.Value), nil,
			orWarm(o, "Give back what the block took from that library", "if it takes it only once")}
	default:
		fault := o.Faults[f.Index]
		if fault.OnDevice {
			return finding{fault.Err.Error(), nil, "Find the kernel or call at fault: compute-sanitizer names it."}
		}
		return finding{fault.Err.Error(), nil, "Fix that, and run the test again."}
	}
}

func budgetFinding(o *outcome.Outcome, f verdict.Finding) finding {
	budget := verdict.Budgets[f.Index]
	words, sites := figures[budget.Figure], slices.Clone(f.Sites)
	if budget.Figure == outcome.Allocs {
		slices.SortStableFunc(sites, func(a, b ledger.Share) int { return cmp.Compare(b.Count, a.Count) })
	}
	headline, details := fmt.Sprintf(words.headline, words.format(f.Value)), sharesTable(sites)
	if budget.Figure == outcome.FootprintPeak {
		details = footprintParts(o, details)
	}
	if budget.PerRun && o.Runs > 1 {
		headline += fmt.Sprintf(" in the worst of %d runs", o.Runs)
		details = append(details, "  these are totals over all runs")
	}
	return finding{fmt.Sprintf("%s; %s is %s", headline, words.limit, words.format(f.Bound)), details, words.advice}
}

func heapFinding(o *outcome.Outcome, h outcome.Heap) finding {
	details := []string{fmt.Sprintf("  the heap is %s, and about %s of it can still be allocated", Bytes(h.Size), About(h.Room))}
	if len(h.Suspects) > 0 {
		details = append(details, "  kernels that could have done it: "+kernelNames(h.Suspects...))
	}
	return finding{
		fmt.Sprintf("leaked about %s of the in-kernel heap%s", About(h.Leaked), on(o, map[int]bool{h.Device: true})),
		append(details, "  no reclaim can get it back: only a kernel's free, or the end of the context"),
		"Match each malloc or new in the kernel with a free or delete.",
	}
}

func misuseFinding(m ledger.Misuse) finding {
	headline := fmt.Sprintf("%s was given back %#x, which it had not handed out or had got back already", m.Site.API, m.Address)
	if m.Size < 0 {
		headline = fmt.Sprintf("%s handed out %d bytes at %#x", m.Site.API, m.Size, m.Address)
	}
	return finding{headline, table([]Row{{Amount: ledger.Amount{Count: 1}, Handle: "call", API: m.Site.API, Frames: framesOf(m.Site)}}),
		"Free each block once, and report each to the Pool with its size when it is handed out."}
}

// orWarm advises a warm-up too, where there could be one and is none.
func orWarm(o *outcome.Outcome, advice, when string) string {
	if o.Warmed || o.WholeSuite {
		return advice + "."
	}
	return advice + ", or use Run with Warmup(1) " + when + "."
}

func sitesOf(v *verdict.Verdict) (sites []*stack.Site) {
	for _, f := range v.Findings {
		for _, h := range v.Leaks {
			if f.Kind == verdict.Leak {
				sites = append(sites, h.Site)
			}
		}
		for _, s := range f.Sites {
			sites = append(sites, s.Site)
		}
	}
	return sites
}

func (f finding) title(o *outcome.Outcome, first bool) string {
	text := f.headline
	if o.Simulated && !strings.Contains(text, "simulated") { // as it does where it names the device
		text += SimulatedMark(true)
	}
	if first && o.Injection != nil {
		text = circumstance(o.Injection) + ", " + text
	}
	return "gpumem: " + text
}

// Headline is the first line of a verdict's Failure, which it must have.
func Headline(v *verdict.Verdict) string { return word(v, v.Findings[0]).title(v.Outcome, true) }

// HeadlineOf is what one finding says, without its circumstances.
func HeadlineOf(v *verdict.Verdict, f verdict.Finding) string { return word(v, f).headline }

// Failure is every finding, then totals, notes and doubts, and last the next steps. It is "" if there is no finding.
func Failure(v *verdict.Verdict) string {
	if len(v.Findings) == 0 {
		return ""
	}
	o := v.Outcome
	var lines, after, advice []string
	for i, each := range v.Findings {
		f := word(v, each)
		lines = append(append(lines, f.title(o, i == 0)), f.details...)
		if !slices.Contains(advice, f.advice) {
			advice = append(advice, f.advice)
		}
	}
	if o.Total.Allocated.Count > 0 && !o.Partial {
		after = append(after, fmt.Sprintf("allocated %s, peak %s", Allocations(o.Total.Allocated), Bytes(o.Peak)))
	}
	after = append(after, notes(v)...)
	if hint := stripped(sitesOf(v)); hint != "" {
		after = append(after, hint)
	}
	for _, why := range Doubts(v) {
		after = append(after, "could not measure: "+why)
	}
	return strings.Join(lines, "\n") + "\n  " + strings.Join(append(after, advice...), "\n  ")
}

// EndedEarly is the Failure of a test that had failed or skipped before its verdict.
func EndedEarly(v *verdict.Verdict) string {
	return Failure(v) + "\n  (This may only follow from the test's ending early.)"
}

// Doubts is each limit that could not be measured, with the cause and the fix.
func Doubts(v *verdict.Verdict) (texts []string) {
	for _, d := range v.Doubts {
		var limits []string
		for _, f := range d.Figures {
			limits = append(limits, figures[f].limit)
		}
		text := DoubtOf(v.Outcome, d.Doubt)
		switch gauge := v.Outcome.Gauge; {
		case d.Cause == doubt.StrayLeak:
			text = fmt.Sprintf("%v from %s %s", Total(d.Alive), Where(d.Alive[0].Site), Doubt(&doubt.Doubt{Cause: d.Cause, Names: rivals(d.Alive[0])}))
		case d.Cause == doubt.Strays && figures[d.Figures[0]].format != nil:
			text = fmt.Sprintf("strays that may belong to any of several tests could bring it to %s; %s", figures[d.Figures[0]].format(d.Most), strayFix)
		case gauge != nil && slices.Contains(d.Figures, outcome.Leaks):
			text += "; for the ledger: " + Doubt(gauge.Fallback)
		}
		if len(limits) > 0 {
			text = List(limits) + ": " + text
		}
		texts = append(texts, text)
	}
	return texts
}

// Inexact is a note for each doubt about the figures of a Report.
func Inexact(o *outcome.Outcome) (notes []string) {
	var values []outcome.Value
	fields := map[*doubt.Doubt][]string{}
	for f, value := range o.Figures {
		if value.Doubt == nil || figures[f].fields == "" {
			continue
		}
		if fields[value.Doubt] == nil {
			values = append(values, value)
		}
		fields[value.Doubt] = append(fields[value.Doubt], strings.Fields(figures[f].fields)...)
	}
	for _, value := range values {
		precision := "unknown"
		if value.Precision == outcome.AtLeast {
			precision = "only a lower bound"
		}
		notes = append(notes, fmt.Sprintf("not exact: %s, %s: %s", List(fields[value.Doubt]), precision, DoubtOf(o, value.Doubt)))
	}
	return notes
}

// Log joins notes into one message.
func Log(notes []string) string { return "gpumem: " + strings.Join(notes, "\n  ") }
