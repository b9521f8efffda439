package outcome

import (
	"cmp"
	"math"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
)

// Figure is something that a limit can be about.
type Figure uint8

// Allocs, AllocBytes and Copied are those of the run in which each was highest.
const (
	Leaks Figure = iota
	Peak
	Allocs
	AllocBytes
	Copied
	Totals // the allocations of all runs
	Finalized
	HeapLeaks
	Traffic
	FootprintPeak // of the footprint
	PinnedPeak
	Room // its limit is the headroom, which is imposed and so never exceeded
	Figures
)

// Precision is how far a Value can be believed.
type Precision uint8

// From the best to the worst.
const (
	Exact Precision = iota
	AtLeast
	Unknown
)

// Unbounded is the Most of a value that could be anything.
const Unbounded = math.MaxInt64

// Value is a figure as it was measured. It is at least N, unless it is Unknown, and at most Most.
type Value struct {
	N, Most   int64
	Precision Precision
	Doubt     *doubt.Doubt // nil if it is exact
}

// Degrade records a doubt about figures, unless they have a worse one. d may be nil.
func (o *Outcome) Degrade(to Precision, d *doubt.Doubt, figures ...Figure) {
	for _, f := range figures {
		v := &o.Figures[f]
		isWorse := to > v.Precision || v.Most != Unbounded
		if d != nil && isWorse {
			v.Most, v.Precision, v.Doubt = Unbounded, to, d
		}
	}
}

// DegradeAll records a doubt about the whole check. d may be nil.
func (o *Outcome) DegradeAll(to Precision, d *doubt.Doubt) {
	if d == nil {
		return
	}
	o.Doubts = append(o.Doubts, d)
	for f := range Figures {
		o.Degrade(to, d, f)
	}
}

// SetUsage takes the figures from the ledger's record of a scope.
func (o *Outcome) SetUsage(u *ledger.Usage) {
	o.Usage = u
	var strays *doubt.Doubt // one for all figures, so that a report words it once
	set := func(f Figure, n, most int64) {
		v := &o.Figures[f]
		v.N = n
		if v.Doubt != nil {
			return
		}
		v.Most = most
		if most > n {
			strays = cmp.Or(strays, doubt.Of(doubt.Strays))
			v.Precision, v.Doubt = AtLeast, strays
		}
	}
	sure, all := u.Counts, u.WithShared
	set(Peak, sure.Peak, all.Peak)
	set(PinnedPeak, sure.PinnedPeak, all.PinnedPeak)
	set(Allocs, int64(sure.Worst.Allocated.Count), int64(all.Worst.Allocated.Count))
	set(AllocBytes, sure.Worst.Allocated.Bytes, all.Worst.Allocated.Bytes)
	set(Copied, sure.Worst.Copied, all.Worst.Copied)
	set(Totals, int64(sure.Total.Allocated.Count), int64(all.Total.Allocated.Count))
	if u.SharedFinalized {
		o.Degrade(AtLeast, doubt.Of(doubt.StrayFinalized), Finalized)
	}
	o.DegradeAll(AtLeast, u.Doubt)
	o.Degrade(Unknown, u.CopyDoubt, Copied) // it may be too high as well as too low
}
