package verdict

import (
	"slices"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
)

// Three witnesses can show a leak: the ledger, the gauge and the user's counters.
// The table in excuse.go says what counts, and this file holds that against MaxLeak.

// exceedsMaxLeak reports whether holdings break the limit, which permits bytes and never a handle.
func (v *Verdict) exceedsMaxLeak(holdings []ledger.Holding) bool {
	hasHandle := slices.ContainsFunc(holdings, func(h ledger.Holding) bool { return h.Kind.IsHandle() })
	return hasHandle || Bytes(holdings) > v.Max[outcome.Leaks]
}

// judgeLedger judges what the ledger has.
func (v *Verdict) judgeLedger() {
	o := v.Outcome
	// The gauge's doubts are about its counters. A pool's blocks, which are all that its ledger has, stay exact.
	trusted := o.Figures[outcome.Leaks].Precision != outcome.Unknown || o.Gauge != nil
	if trusted {
		v.compareLeaksWithRecord()
	}
	v.Alive = v.excuse(o.Alive...)
	if !trusted {
		return
	}
	v.Leaks = v.Alive.WithEffect(Leaked)
	v.Leaked = Bytes(v.Leaks)
	v.Known = v.Alive.Where(func(h Holding) bool { return h.Excuse == Known && h.Effect == Permitted })
	if v.OnlyCounts {
		return
	}
	if v.exceedsMaxLeak(v.Leaks) {
		v.find(Finding{Kind: Leak, Value: v.Leaked, Bound: v.Max[outcome.Leaks]})
	} else {
		v.doubtShared()
	}
	v.doubtSlabs()
	v.doubtStarved()
}

// doubtShared doubts a check whose limit would be broken if what may be another test's were its own.
func (v *Verdict) doubtShared() {
	shared := v.Alive.WithExcuse(MaybeAnothers)
	if !v.exceedsMaxLeak(slices.Concat(v.Leaks, shared)) && !v.Outcome.MoreShared {
		return
	}
	if len(shared) == 0 { // all that are listed are ignored, but there are more: one stands for them
		shared = v.Alive.Where(func(h Holding) bool { return h.Shared })[:1]
	}
	v.Doubts = append(v.Doubts, Doubt{
		Doubt: doubt.Of(doubt.StrayLeak), Figures: []outcome.Figure{outcome.Leaks}, Alive: shared,
	})
}

// doubtSlabs names the largest pool that may hide a leak.
func (v *Verdict) doubtSlabs() {
	hiding := v.Alive.Where(func(h Holding) bool { return h.Excuse == Slab && h.Effect == InDoubt })
	if len(hiding) > 0 {
		why := &doubt.Doubt{Cause: doubt.PinnedPool, Library: hiding[0].Site.Library, Count: hiding[0].Bytes}
		v.doubt(outcome.Leaks, why)
	}
}

// judgeGauge judges what the driver's counters showed, which is neither exact nor anybody's in particular.
func (v *Verdict) judgeGauge() {
	gauge, value, bound := v.Outcome.Gauge, v.Outcome.Figures[outcome.Leaks], v.Max[outcome.Leaks]
	v.Gauged = v.excuse(gauge.Parts...)
	if v.OnlyCounts {
		return
	}
	grown := Bytes(v.Gauged.WithEffect(Leaked))
	over := grown > 0 && v.Leaked+grown > bound
	tooClose := bound > 0 && bound-gauge.Step < grown && grown < bound+gauge.Step
	switch {
	case value.Precision == outcome.Unknown, value.Precision == outcome.AtLeast && !over:
		v.doubt(outcome.Leaks, value.Doubt)
	case over && v.asksWhose():
		v.doubt(outcome.Leaks, &doubt.Doubt{Cause: doubt.WhoseGrowth, Count: grown})
	case tooClose:
		v.doubt(outcome.Leaks, &doubt.Doubt{Cause: doubt.WithinStep, Count: grown})
	default:
		v.Leaked += max(grown, 0)
		if over {
			v.find(Finding{Kind: Growth, Value: grown, Bound: bound})
		}
	}
}

// judgeCounters judges the libraries' own counts of what is in use.
func (v *Verdict) judgeCounters() {
	for i, c := range v.Outcome.Counters {
		if c.After <= c.Before {
			continue
		}
		growth := ledger.Holding{Amount: ledger.Amount{Bytes: c.After - c.Before}}
		if growth.Bytes == v.workspaces() {
			growth.Use = known.Kept // the counter shows just those
		}
		if v.excuse(growth).WithEffect(Leaked) != nil {
			v.find(Finding{Kind: CounterGrew, Index: i, Value: c.After, Bound: c.Before})
		}
	}
}

// workspaces returns the bytes that known libraries took for themselves in the measured
// runs, through their own allocators. Their counters include those, and not what NVIDIA's libraries take.
func (v *Verdict) workspaces() (bytes int64) {
	for _, h := range v.Alive.WithExcuse(Slab, LibrarysOwn) {
		hasItsBlocks := h.Use == known.Slab && v.Outcome.Pools[h.Site.Library].Hooked
		if h.Site.Uses.Workspace && h.Kind.OnDevice() && !h.Warm && !hasItsBlocks {
			bytes += h.Bytes
		}
	}
	return bytes
}
