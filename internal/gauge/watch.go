package gauge

import (
	"cmp"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/reclaim"
)

// watch implements outcome.Watch.
type watch struct {
	*Gauge
	scope          *ledger.Scope
	needs          outcome.Needs
	base           levels // at its start, or at the end of its warm-up
	baseSlabs      slabBytes
	keptInWarmup   int64
	inInnerScopes  atomic.Int64 // growth since base that they have judged or kept
	mayBePermitted atomic.Bool  // some of its growth was that of an overlapped inner scope which permits leaks
	fault          error

	runs       int
	slabGrowth ledger.Growth // in the runs that have ended
	runSlabs   slabBytes     // at the start of this run
}

// growth is the change since a watch's base.
type growth struct {
	now      levels
	slabs    slabBytes
	byDevice map[int]int64
	net      int64 // in all, less inSlabs and inInnerScopes
	inSlabs  int64
	doubt    *doubt.Doubt
}

// Watch implements outcome.Source.
func (g *Gauge) Watch(s *ledger.Scope, needs outcome.Needs) outcome.Watch {
	// Older garbage must go first: freed in mid-block, it would hide a leak.
	inUse, _ := g.readLevels()
	if len(inUse) > 0 {
		always := func() (bool, uint64) { return true, 0 }
		reclaim.Collect(reclaim.Goal{Left: always, Enough: reclaim.ForOlderGarbage})
	}
	w := &watch{Gauge: g, scope: s, needs: needs, baseSlabs: g.readSlabs(), slabGrowth: ledger.Growth{}}
	w.base, w.fault = g.readLevels()
	g.watches.Store(s, w)
	return w
}

func (w *watch) growth() growth {
	slabs := w.readSlabs()
	now, fault := w.readLevels()
	w.fault = cmp.Or(w.fault, fault)
	g := growth{now: now, slabs: slabs}
	g.byDevice, g.doubt = now.since(w.base)
	if len(now) == 0 && len(w.base) == 0 {
		g.doubt = doubt.Of(doubt.NoContext)
	}
	if g.doubt != nil {
		return g
	}
	grown := -w.inInnerScopes.Load()
	for _, bytes := range g.byDevice {
		grown += bytes
	}
	g.net, g.doubt = lessSlabs(grown, w.baseSlabs, g.slabs)
	g.inSlabs = grown - g.net
	return g
}

// outer yields the watches of the scopes around this one.
func (w *watch) outer(yield func(*watch) bool) {
	for _, s := range w.ledger.Around(w.scope) {
		if outer, ok := w.watches.Load(s); ok && !yield(outer.(*watch)) {
			return
		}
	}
}

// spareOuterScopes tells the scopes around this one of growth that is not theirs to judge.
func (w *watch) spareOuterScopes(bytes int64) {
	for outer := range w.outer {
		outer.inInnerScopes.Add(bytes)
	}
}

// handOn is for the growth of a scope that is judged. Beside another check that is only a doubt, so a check
// around both must judge it. If this one permits some, no counter tells whether that covers it.
func (w *watch) handOn(bytes int64, overlapped bool) {
	if !overlapped {
		w.spareOuterScopes(bytes)
	} else if w.needs.PermitsLeaks {
		for outer := range w.outer {
			outer.mayBePermitted.Store(true)
		}
	}
}

func (w *watch) EndWarmup() {
	g := w.growth()
	w.spareOuterScopes(g.net)
	w.keptInWarmup += g.net
	w.base = g.now
	w.baseSlabs = g.slabs
	w.inInnerScopes.Store(0)
}

func (w *watch) Left() (bool, uint64) {
	g := w.growth()
	left, progress := w.ledger.Left(w.scope)
	return left || w.mayLeak(g) > 0 || g.doubt != nil, progress
}

func (w *watch) NextRun() {
	slabs := w.baseSlabs
	if w.runs > 0 {
		slabs = w.readSlabs()
		w.slabGrowth.Add(w.runs, slabs.since(w.runSlabs))
	}
	w.runs++
	w.runSlabs = slabs
}

func (w *watch) Growth() int64 { return w.mayLeak(w.growth()) }

// mayLeak returns the bytes that reclaim should try to get back. Slabs count if the last of enough runs added some.
func (w *watch) mayLeak(g growth) int64 {
	if w.runs >= ledger.TellingRuns && g.slabs.since(w.runSlabs) > 0 {
		return g.net + max(g.inSlabs, 0)
	}
	return g.net
}

// parts ends the last run, and splits the growth by what is known of it.
func (w *watch) parts(g growth) []ledger.Holding {
	w.slabGrowth.Add(w.runs, g.slabs.since(w.runSlabs))
	return []ledger.Holding{
		{Amount: ledger.Amount{Bytes: w.keptInWarmup}, Facts: ledger.Facts{Warm: true}},
		{Amount: ledger.Amount{Bytes: g.inSlabs}, Facts: ledger.Facts{Use: known.Slab}, Growth: w.slabGrowth},
		{Amount: ledger.Amount{Bytes: g.net}},
	}
}

func (w *watch) Close(o *outcome.Outcome, judged bool) error {
	g := w.growth()
	w.watches.Delete(w.scope)
	o.SetUsage(w.ledger.Close(w.scope, judged))
	if judged && g.net > 0 {
		w.handOn(g.net, o.Overlapped)
	}
	o.Gauge = &outcome.Gauge{Growth: g.byDevice, Parts: w.parts(g), Step: cuda.Resolution, Fallback: w.fallback}
	for device := range g.byDevice {
		o.Gauge.Counter = g.now[device].counter
	}
	if o.Overlapped || w.mayBePermitted.Load() && g.net > 0 {
		g.doubt = cmp.Or(g.doubt, doubt.Of(doubt.Overlapped))
	}
	if w.freedOlder(g) {
		o.Degrade(outcome.AtLeast, doubt.Of(doubt.FreedOlder), outcome.Leaks)
	}
	o.Degrade(outcome.Unknown, g.doubt, outcome.Leaks)
	w.doubtOtherFigures(o)
	return w.fault
}

// freedOlder reports whether memory fell below the base, in all or on one device. That could hide a leak.
func (w *watch) freedOlder(g growth) bool {
	for _, grown := range g.byDevice {
		if grown < 0 && g.slabs == w.baseSlabs {
			return true
		}
	}
	return g.net < 0
}

// doubtOtherFigures is for all but leaks, which counters do not show. The blocks of pools give some a lower bound.
func (w *watch) doubtOtherFigures(o *outcome.Outcome) {
	unseen := &doubt.Doubt{Cause: doubt.NoFigure, Because: w.fallback}
	if o.Total.Allocated.Count > 0 {
		o.Degrade(outcome.AtLeast, unseen,
			outcome.Peak, outcome.Allocs, outcome.AllocBytes, outcome.Totals, outcome.Finalized)
	}
	for f := outcome.Leaks + 1; f < outcome.Figures; f++ {
		if o.Figures[f].Doubt != unseen {
			o.Degrade(outcome.Unknown, unseen, f)
		}
	}
}
