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

type watch struct {
	*Gauge
	scope     *ledger.Scope
	base      cuda.Readings
	baseSlabs slabBytes
	kept      int64
	dealt     atomic.Int64 // growth since base that scopes inside have judged or kept
	fault     error
}

type growth struct {
	now      cuda.Readings
	slabs    slabBytes
	byDevice map[int]int64
	net      int64 // in all, less slabs and what inner scopes have dealt with
	inSlabs  int64
	doubt    *doubt.Doubt
}

// Watch implements outcome.Source.
func (g *Gauge) Watch(s *ledger.Scope, _ outcome.Needs) outcome.Watch {
	// Older garbage must go first: freed in mid-block, it would hide a leak.
	if readings, _ := g.read(); len(readings) > 0 {
		reclaim.Collect(reclaim.Goal{Left: func() (bool, uint64) { return true, 0 }, Enough: reclaim.ForOlderGarbage})
	}
	w := &watch{Gauge: g, scope: s, baseSlabs: g.readSlabs()}
	w.base, w.fault = g.read()
	g.watches.Store(s, w)
	return w
}

func (w *watch) growth() (g growth) {
	g.slabs = w.readSlabs()
	now, fault := w.read()
	g.now, w.fault = now, cmp.Or(w.fault, fault)
	if g.byDevice, g.doubt = cuda.Growth(w.base, now); len(now)+len(w.base) == 0 {
		g.doubt = doubt.Of(doubt.NoContext)
	}
	if g.doubt == nil {
		for _, grown := range g.byDevice {
			g.net += grown
		}
		grown := g.net - w.dealt.Load()
		g.net, g.doubt = lessSlabs(grown, w.baseSlabs, g.slabs)
		g.inSlabs = grown - g.net
	}
	return g
}

// dealWith tells the scopes around this one of growth that is not theirs to judge.
func (w *watch) dealWith(bytes int64) {
	for _, s := range w.ledger.Around(w.scope) {
		if outer, ok := w.watches.Load(s); ok {
			outer.(*watch).dealt.Add(bytes)
		}
	}
}

func (w *watch) EndWarmup() {
	g := w.growth()
	w.dealWith(g.net)
	w.base, w.baseSlabs, w.kept = g.now, g.slabs, w.kept+g.net
	w.dealt.Store(0)
}

func (w *watch) Left() (bool, uint64) {
	g := w.growth()
	left, progress := w.ledger.Left(w.scope)
	return left || g.net > 0 || g.doubt != nil, progress
}

func (*watch) NextRun() {}

func (w *watch) Growth() int64 { return w.growth().net }

// parts splits the growth by what is known of it.
func (w *watch) parts(g growth) []ledger.Holding {
	return []ledger.Holding{
		{Amount: ledger.Amount{Bytes: w.kept}, Facts: ledger.Facts{Warm: true}},
		{Amount: ledger.Amount{Bytes: g.inSlabs}, Facts: ledger.Facts{Use: known.Slab}},
		{Amount: ledger.Amount{Bytes: g.net}},
	}
}

func (w *watch) Close(o *outcome.Outcome, judged bool) error {
	g := w.growth()
	if judged && g.net > 0 {
		w.dealWith(g.net)
	}
	w.watches.Delete(w.scope)
	o.SetUsage(w.ledger.Close(w.scope, judged))
	o.Gauge = &outcome.Gauge{Growth: g.byDevice, Parts: w.parts(g), Step: cuda.Resolution, Fallback: w.fallback}
	shrank := g.net < 0
	for device, grown := range g.byDevice {
		shrank, o.Gauge.Counter = shrank || grown < 0 && g.slabs == w.baseSlabs, g.now[device].Source
	}
	if o.Overlapped {
		g.doubt = cmp.Or(g.doubt, doubt.Of(doubt.Overlapped))
	}
	if shrank {
		o.Degrade(outcome.AtLeast, doubt.Of(doubt.FreedOlder), outcome.Leaks)
	}
	o.Degrade(outcome.Unknown, g.doubt, outcome.Leaks)
	unseen := &doubt.Doubt{Cause: doubt.NoFigure, Because: w.fallback}
	if o.Total.Allocated.Count > 0 { // the blocks of pools
		o.Degrade(outcome.AtLeast, unseen, outcome.Peak, outcome.Allocs, outcome.AllocBytes, outcome.Totals, outcome.Finalized)
	}
	for f := outcome.Leaks + 1; f < outcome.Figures; f++ {
		if o.Figures[f].Doubt != unseen {
			o.Degrade(outcome.Unknown, unseen, f)
		}
	}
	return w.fault
}
