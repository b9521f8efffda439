// Package verdict holds an outcome against the limits. What it finds is data, which package render words.
package verdict

import (
	"slices"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
)

// Verdict is the judgement of an outcome. Any finding fails the check, whatever the doubts.
type Verdict struct {
	Limits
	Outcome  *outcome.Outcome
	Findings []Finding
	Doubts   []Doubt

	Leaks     []ledger.Holding // the survivors that are not ignored, whether or not they are permitted
	Leaked    int64
	Known     []ledger.Holding // leaks that the record permits; they are no part of Leaks or Leaked
	Now       baseline.Figures // what a record of this outcome would hold, or nil
	Finalized []ledger.Share
}

// Kind is a sort of finding.
type Kind uint8

// Index in a Finding is the place of its Fault, Misuse, Heap or Counter in the outcome, or of its budget in Budgets.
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
	Index        int
	Value, Bound int64
	Sites        []ledger.Share
}

// Doubt is a limit, or several, that could not be measured.
type Doubt struct {
	*doubt.Doubt
	Figures []outcome.Figure // none if it is about the whole check
	Most    int64            // what the first of them could be
	Alive   []ledger.Holding // for StrayLeak
}

// Judge decides.
func Judge(limits Limits, o *outcome.Outcome) *Verdict {
	v := &Verdict{Limits: limits, Outcome: o}
	for i := range o.Faults {
		v.find(Finding{Kind: Fault, Index: i})
	}
	for i := range o.Misuses {
		v.find(Finding{Kind: Misuse, Index: i})
	}
	v.leaks()
	v.budgets()
	v.finalizers()
	for _, f := range []outcome.Figure{outcome.Totals, outcome.HeapLeaks, outcome.Traffic} {
		v.doubt(f, o.Figures[f].Doubt)
	}
	for i, h := range o.Heaps {
		if h.Leaked != 0 {
			v.find(Finding{Kind: HeapLeak, Index: i, Value: h.Leaked})
		}
	}
	if o.Gauge != nil {
		v.growth()
	} else if !v.OnlyCounts {
		v.doubt(outcome.Leaks, o.Figures[outcome.Leaks].Doubt)
	}
	v.baseline()
	for _, d := range o.Doubts {
		v.Doubts = append(v.Doubts, Doubt{Doubt: d})
	}
	for i, c := range o.Counters {
		if c.After > c.Before && c.After-c.Before != workspaces(o) {
			v.find(Finding{Kind: CounterGrew, Index: i, Value: c.After, Bound: c.Before})
		}
	}
	return v
}

func (v *Verdict) find(f Finding) { v.Findings = append(v.Findings, f) }

// doubt records that a figure which the check needs could not be measured. d may be nil.
func (v *Verdict) doubt(f outcome.Figure, d *doubt.Doubt) {
	if d == nil || !v.Asks(f) || slices.Contains(v.Outcome.Doubts, d) {
		return
	}
	most := v.Outcome.Figures[f].Most
	if i := slices.IndexFunc(v.Doubts, func(known Doubt) bool { return known.Doubt == d }); i >= 0 && most == outcome.Unbounded {
		v.Doubts[i].Figures = append(v.Doubts[i].Figures, f)
		slices.Sort(v.Doubts[i].Figures)
		return
	}
	v.Doubts = append(v.Doubts, Doubt{Doubt: d, Figures: []outcome.Figure{f}, Most: most})
}

func (v *Verdict) budgets() {
	for i, b := range Budgets {
		switch value, bound := v.Outcome.Figures[b.Figure], v.Max[b.Figure]; {
		case bound == Unlimited:
		case value.Precision != outcome.Unknown && value.N > bound:
			v.find(Finding{Kind: OverBudget, Index: i, Value: value.N, Bound: bound, Sites: ledger.Shares(v.Outcome.Sites, b.Share)})
		case value.Most > bound:
			v.doubt(b.Figure, value.Doubt)
		}
	}
}

func (v *Verdict) finalizers() {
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
