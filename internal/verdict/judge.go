// Package verdict holds an outcome against the limits of its check.
//
// A broken limit is a finding, and fails the test. A limit that could not be measured is a doubt, and skips it.
// Everything that is still alive gets one excuse, or none, from the table in excuse.go, and only that
// table decides what is a leak. kept.go says when growth voids an excuse.
// A verdict is plain data: this package measures nothing, and render words it.
package verdict

import (
	"slices"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/stack"
)

// Verdict is the judgement of an outcome. Any finding fails the check, whatever the doubts.
type Verdict struct {
	Limits
	Outcome  *outcome.Outcome
	Findings []Finding
	Doubts   []Doubt

	Alive  Holdings // all that the ledger has
	Gauged Holdings // the parts of what the gauge read

	Leaks  []ledger.Holding // those of Alive that are leaks, whether or not MaxLeak permits them
	Leaked int64            // their bytes, and the gauge's
	Known  []ledger.Holding // those that the record permits

	Now       baseline.Figures // what a record of this outcome would hold, or nil
	Finalized []ledger.Share

	exceeding map[string]bool // the functions that leak more than their record
	trends
	causes
}

// Kind is a sort of finding.
type Kind uint8

// Growth is a leak that the gauge shows.
const (
	Fault Kind = iota
	Misuse
	Leak
	Growth
	OverBudget
	Finalizer
	HeapLeak
	CounterGrew
	OverBaseline
	NoBaseline
)

// Finding is a broken limit.
type Finding struct {
	Kind         Kind
	Index        int // of its Fault, Misuse, Heap or Counter in the outcome, or of its budget in Budgets
	Value, Bound int64
	Sites        []ledger.Share
}

// Doubt is a limit, or several, that could not be measured.
type Doubt struct {
	*doubt.Doubt
	Figures []outcome.Figure // none if it is about the whole check
	Most    int64            // what the first of them could be
	Alive   []ledger.Holding // for StrayLeak and Starved
	At      *stack.Site      // for Starved: what was refused
}

// Judge decides. Findings and doubts come in the order in which a report shows them.
func Judge(limits Limits, o *outcome.Outcome) *Verdict {
	v := &Verdict{Limits: limits, Outcome: o}
	for i := range o.Faults {
		v.find(Finding{Kind: Fault, Index: i})
	}
	for i := range o.Misuses {
		v.find(Finding{Kind: Misuse, Index: i})
	}
	v.findTrends()
	v.judgeLedger()
	v.judgeBudgets()
	v.judgeFinalizers()
	for _, f := range []outcome.Figure{outcome.Totals, outcome.HeapLeaks, outcome.Traffic, outcome.Room} {
		v.doubt(f, o.Figures[f].Doubt)
	}
	for i, h := range o.Heaps {
		if h.Leaked != 0 {
			v.find(Finding{Kind: HeapLeak, Index: i, Value: h.Leaked})
		}
	}
	if o.Gauge != nil {
		v.judgeGauge()
	} else if !v.OnlyCounts {
		v.doubt(outcome.Leaks, o.Figures[outcome.Leaks].Doubt)
	}
	v.judgeBaseline()
	for _, d := range o.Doubts {
		v.Doubts = append(v.Doubts, Doubt{Doubt: d})
	}
	v.judgeCounters()
	return v
}

func (v *Verdict) find(f Finding) { v.Findings = append(v.Findings, f) }

// Has reports whether there is a finding of this kind.
func (v *Verdict) Has(kind Kind) bool {
	return slices.ContainsFunc(v.Findings, func(f Finding) bool { return f.Kind == kind })
}

// HasDoubt reports whether there is a doubt of this cause.
func (v *Verdict) HasDoubt(cause doubt.Cause) bool {
	return slices.ContainsFunc(v.Doubts, func(d Doubt) bool { return d.Is(cause) })
}

// doubt records that a figure which the check needs could not be measured. d may be nil.
func (v *Verdict) doubt(f outcome.Figure, d *doubt.Doubt) {
	if d == nil || !v.Asks(f) || slices.Contains(v.Outcome.Doubts, d) {
		return
	}
	most := v.Outcome.Figures[f].Most
	i := slices.IndexFunc(v.Doubts, func(listed Doubt) bool { return listed.Doubt == d })
	if i >= 0 && most == outcome.Unbounded { // a bounded one is listed for each figure, with its own bound
		v.Doubts[i].Figures = append(v.Doubts[i].Figures, f)
		slices.Sort(v.Doubts[i].Figures)
		return
	}
	v.Doubts = append(v.Doubts, Doubt{Doubt: d, Figures: []outcome.Figure{f}, Most: most})
}

func (v *Verdict) judgeBudgets() {
	for i, b := range Budgets {
		value, bound := v.Outcome.Figures[b.Figure], v.Max[b.Figure]
		switch {
		case bound == Unlimited:
		case value.Precision != outcome.Unknown && value.N > bound:
			sites := ledger.Shares(v.Outcome.Sites, b.Share)
			v.find(Finding{Kind: OverBudget, Index: i, Value: value.N, Bound: bound, Sites: sites})
		case value.Most > bound:
			v.doubt(b.Figure, value.Doubt)
		}
	}
}

func (v *Verdict) judgeFinalizers() {
	value := v.Outcome.Figures[outcome.Finalized]
	if value.Precision != outcome.Unknown {
		v.Finalized = ledger.Shares(v.Outcome.Sites, ledger.Finalized)
	}
	if len(v.Finalized) > 0 && v.Asks(outcome.Finalized) {
		v.find(Finding{Kind: Finalizer, Sites: v.Finalized})
	} else {
		v.doubt(outcome.Finalized, value.Doubt)
	}
}
