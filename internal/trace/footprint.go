package trace

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// A process's memory rises only inside driver calls, so reading it at each return misses no spike.

// footprint follows the real memory of the process for one scope.
type footprint struct {
	scope *ledger.Scope
	start *audit
	base  map[int]int64 // by device
	outcome.Footprint
	doubt *doubt.Doubt
}

type footprints struct {
	sampling  sync.Mutex
	following []*footprint
	followed  atomic.Int32
}

// ownMemory returns this process's memory on each device that it uses, or nil if it has no figure of its own.
func (t *Tracer) ownMemory() map[int]int64 {
	own := map[int]int64{}
	for ctx, c := range t.knownContexts() {
		if _, seen := own[c.device]; seen || c.ended {
			continue
		}
		if own[c.device] = t.meter.Own(ctx, c.device); own[c.device] == 0 {
			return nil
		}
	}
	return own
}

func rise(base, now map[int]int64) (bytes int64) {
	for device, own := range now {
		bytes += own - base[device]
	}
	return bytes
}

// ownMemoryQuickly is ownMemory for the notes of a check that has no MaxFootprint.
func (t *Tracer) ownMemoryQuickly() map[int]int64 {
	own, known := map[int]int64{}, true
	busy := t.EachDevice(func(ctx cuda.Context, device int, _ []uintptr) {
		own[device] = t.meter.OwnQuickly(ctx, device)
		known = known && own[device] != 0
	})
	if busy != nil || !known {
		return nil
	}
	return own
}

func (t *Tracer) follow(s *ledger.Scope) *footprint {
	f := &footprint{scope: s}
	t.EachDevice(func(ctx cuda.Context, device int, pools []uintptr) {
		if t.meter.Trim(ctx, device, pools); !t.meter.HasOwnFigure(ctx, device) { // or idle memory from earlier would hide a rise
			f.doubt = doubt.Of(doubt.NoOwnFigure)
		}
	})
	f.start, f.base = t.audit(false), t.ownMemory()
	t.sampling.Lock()
	defer t.sampling.Unlock()
	t.following = append(t.following, f)
	t.followed.Add(1)
	hook.Lockstep.Raise()
	return f
}

func (t *Tracer) unfollow(f *footprint) {
	t.sampling.Lock()
	defer t.sampling.Unlock()
	t.following = slices.DeleteFunc(t.following, func(other *footprint) bool { return other == f })
	t.followed.Add(-1)
	hook.Lockstep.Lower()
}

func (t *Tracer) sampleFootprints(c *call) {
	if t.followed.Load() == 0 {
		return
	}
	if c.Site == nil {
		t.identifyCaller(c)
	}
	t.sampling.Lock()
	defer t.sampling.Unlock()
	now := t.ownMemory()
	for _, f := range t.following {
		relation, _ := t.ledger.Whose(f.scope, &c.Call)
		if relation != ledger.Own && c.Root != goruntime.FinalizerRoot {
			f.doubt = cmp.Or(f.doubt, doubt.Of(doubt.FootprintShared))
		}
		if now == nil {
			f.doubt = cmp.Or(f.doubt, doubt.Of(doubt.NoOwnFigure))
		} else if bytes := rise(f.base, now); bytes > f.Peak {
			f.Peak, f.Asked, f.InPools = bytes, 0, 0
			for device := range now {
				t.split(c, f, device)
			}
		}
	}
}

// split adds a device's part of what a new peak is made of.
func (t *Tracer) split(c *call, f *footprint, device int) {
	then, held := f.start.devices[device], t.ledger.Held(device)
	pools := t.meter.PoolsFromCallback(c.Context, device, t.poolsOn(device))
	inPools := held.Pooled + held.Graphed - then.held.Pooled - then.held.Graphed
	f.Asked += max(held.Direct-then.held.Direct+inPools, 0)
	f.InPools += max(pools.Reserved+pools.GraphReserved-then.Reserved-then.GraphReserved-inPools, 0)
}

// readReal fills in how the process's memory has changed since the first measured run began.
func (w *scopeWatch) readReal(o *outcome.Outcome, end *audit) {
	if w.base == nil || w.footprint == nil && len(o.Alive) == 0 && !o.Warmed {
		return
	}
	now := w.ownMemory()
	if now == nil {
		return
	}
	o.ProcessGrowth = &outcome.ProcessGrowth{Grown: rise(w.base, now), AfterRuns: w.afterRuns}
	for device := range now {
		if _, had := w.base[device]; !had {
			o.ProcessGrowth.Explained = o.ProcessGrowth.Grown // a first context dwarfs the rest, and its size is not always known
			return
		}
	}
	for device, is := range end.devices {
		was := w.start.devices[device]
		o.ProcessGrowth.Explained += is.held.Direct - was.held.Direct + is.Reserved - was.Reserved + is.GraphReserved - was.GraphReserved
	}
}

func (w *scopeWatch) closeFootprint(o *outcome.Outcome) {
	f := w.footprint
	if f == nil {
		return
	}
	if w.unfollow(f); o.ProcessGrowth == nil {
		f.doubt = cmp.Or(f.doubt, doubt.Of(doubt.NoOwnFigure))
	}
	if o.Degrade(outcome.Unknown, f.doubt, outcome.FootprintPeak); o.Figures[outcome.FootprintPeak].Precision != outcome.Unknown {
		f.Kept = max(o.ProcessGrowth.Grown, 0)
		f.Peak = max(f.Peak, f.Kept)
		o.Footprint, o.Figures[outcome.FootprintPeak].N = &f.Footprint, f.Peak
	}
}
