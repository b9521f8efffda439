package verdict

import (
	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
)

// Limits is what a check asserts.
type Limits struct {
	// Max holds the most that each figure may be, or Unlimited.
	Max                   [outcome.Figures]int64
	Ignore, IgnoreHandles []string
	OwnGoroutines         bool
	Streams               []uintptr
	// OnlyCounts asserts nothing, but needs the counts and the peak to be exact.
	OnlyCounts bool

	Baseline    bool             // it needs the figures that a record holds
	Record      baseline.Check   // the zero value if it has none
	Recorded    baseline.Figures // nil if they are missing
	OtherDevice bool             // they are missing, but the other kind of device has some
	Recording   bool             // its figures are to replace the record
}

// Unlimited is the limit of a figure that was not asked for.
const Unlimited = -1

// NoLeak returns the limits of a check without options.
func NoLeak() (l Limits) {
	for f := outcome.Leaks + 1; f < outcome.Figures; f++ {
		l.Max[f] = Unlimited
	}
	return l
}

// Asks reports whether the check needs a figure.
func (l *Limits) Asks(f outcome.Figure) bool {
	forCounts := l.OnlyCounts && f == outcome.Totals
	forRecord := l.Baseline && recordedAs[f] != ""
	return l.Max[f] != Unlimited || forCounts || forRecord
}

// Ignores reports whether the check has IgnoreLeak or IgnoreHandles.
func (l *Limits) Ignores() bool { return len(l.Ignore)+len(l.IgnoreHandles) > 0 }

// TakesNoStrays reports whether the check leaves out the work of goroutines that it did not start.
func (l *Limits) TakesNoStrays() bool { return l.OwnGoroutines || len(l.Streams) > 0 }

// asksWhose reports whether the verdict depends on who made an allocation, or where.
func (l *Limits) asksWhose() bool { return l.Ignores() || l.TakesNoStrays() }

// usesRecord reports whether the check has a record, or is about to get one.
func (l *Limits) usesRecord() bool { return l.Recorded != nil || l.Recording }

// OnlyLeaks reports whether the check needs no other figure.
func (l *Limits) OnlyLeaks() bool {
	for f := outcome.Leaks + 1; f < outcome.Figures; f++ {
		if l.Asks(f) {
			return false
		}
	}
	return true
}

// Budget is a limit on a figure that call sites have shares of.
type Budget struct {
	Figure outcome.Figure
	PerRun bool
	Share  func(ledger.SiteUse) ledger.Amount // a site's part of the figure
}

// Budgets lists them all.
var Budgets = []Budget{
	{outcome.Peak, false, ledger.AtPeak},
	{outcome.FootprintPeak, false, ledger.AtPeak},
	{outcome.PinnedPeak, false, ledger.AtPinnedPeak},
	{outcome.Allocs, true, ledger.Allocated},
	{outcome.AllocBytes, true, ledger.Allocated},
	{outcome.Copied, true, ledger.Copied},
}
