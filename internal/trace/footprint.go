package trace

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// A process's memory rises only inside driver calls, so reading it at each return misses no spike.

// footprint is the peak of the process's memory while one scope is open.
type footprint struct {
	outcome.Footprint
	scope *ledger.Scope
	start *audit
	base  ownMemory
	doubt *doubt.Doubt
	rises ownMemory // the peak of each device by itself

	// inFull says that it is for MaxFootprint. Otherwise only rises is wanted, for a note: see isWorthReading.
	inFull   bool
	lastRead time.Time
	mostHeld map[int]int64 // by device: the most that the ledger had at a free

	lastRise int64
	contexts map[cuda.Context]int64 // what the calls that made them added
}

func (f *footprint) addDoubt(cause doubt.Cause) { f.doubt = cmp.Or(f.doubt, doubt.Of(cause)) }

func (t *Tracer) startFootprint(s *ledger.Scope, inFull bool) *footprint {
	f := &footprint{
		scope: s, inFull: inFull, rises: ownMemory{}, mostHeld: map[int]int64{}, contexts: map[cuda.Context]int64{},
	}
	t.EachDevice(func(ctx cuda.Context, device int, pools []uintptr) {
		t.meter.Trim(ctx, device, pools) // or idle memory from earlier would hide a rise
		counters := t.meter.Read(ctx, device, nil, cuda.Proof)
		if !counters.Proven {
			f.addDoubt(doubt.NoOwnFigure)
		}
	})
	f.start = t.audit(false)
	f.base = t.readOwnMemory()
	t.sampling.Lock()
	defer t.sampling.Unlock()
	t.footprints.add(f)
	if inFull {
		hook.Lockstep.Raise()
	}
	return f
}

func (t *Tracer) stopFootprint(f *footprint) {
	t.sampling.Lock()
	defer t.sampling.Unlock()
	t.footprints.remove(f)
	if f.inFull {
		hook.Lockstep.Lower()
	}
}

// sampleFootprints follows each driver call, and under Headroom also comes before each free.
func (t *Tracer) sampleFootprints(c *call) {
	if !t.footprints.isEmpty() {
		t.sampleEach(c)
	}
}

func (t *Tracer) sampleEach(c *call) {
	if !c.identified {
		t.identifyCaller(c)
	}
	t.sampling.Lock()
	defer t.sampling.Unlock()
	var now ownMemory
	wasRead := false
	for _, f := range slices.Backward(t.footprints.members) {
		relation, _ := t.ledger.Whose(f.scope, &c.Call)
		if relation != ledger.Own && c.Root != goruntime.FinalizerRoot {
			f.doubt = doubt.Of(doubt.FootprintShared) // it comes first, since it may be why the proof of NVML failed
		}
		if f.doubt.Is(doubt.FootprintShared) {
			t.footprints.remove(f) // so checks that run side by side do not all look at each other's calls
			continue
		}
		if !f.inFull && !t.isWorthReading(f, c) {
			continue
		}
		if !wasRead {
			now, wasRead = t.readOwnMemory(), true
		}
		f.noteRises(now)
		f.lastRead = time.Now()
		if now == nil || !f.inFull {
			continue
		}
		rise := now.riseSince(f.base)
		f.noteContext(c, rise)
		if rise > f.Peak {
			t.setPeak(f, c.Context, now)
		}
	}
}

// isWorthReading spares most calls the slow reading of NVML. One is taken before a free
// that ends a new high of the ledger's, and otherwise now and then, for what the driver takes unasked.
func (t *Tracer) isWorthReading(f *footprint, c *call) bool {
	const interval = time.Millisecond
	if f.doubt != nil || c.row.flags()&hook.Detail != 0 {
		return false
	}
	endsHigh := c.row.releases && t.noteHigh(f)
	return endsHigh || time.Since(f.lastRead) > interval
}

// noteHigh reports whether the ledger has more on some device than at any earlier free.
func (t *Tracer) noteHigh(f *footprint) (isNewHigh bool) {
	for device := range t.driver.Devices {
		held := t.ledger.Held(device)
		bytes := held.Direct + held.Pooled + held.Graphed
		isNewHigh = isNewHigh || bytes > f.mostHeld[device]
		f.mostHeld[device] = max(f.mostHeld[device], bytes)
	}
	return isNewHigh
}

// noteRises takes a reading, which is nil if there is none to be had.
func (f *footprint) noteRises(now ownMemory) {
	if now == nil || f.base == nil {
		f.addDoubt(doubt.NoOwnFigure)
	}
	for device, own := range now {
		f.rises[device] = max(f.rises[device], own-f.base[device])
	}
}

// noteContext takes the rise in a call that made a context for that context's size.
func (f *footprint) noteContext(c *call, rise int64) {
	madeContext := c.result == 0 && (c.row.action == createContext || c.row.action == retainPrimary)
	if madeContext && rise > f.lastRise {
		f.contexts[c.Context] = rise - f.lastRise
	}
	f.lastRise = rise
}

// setPeak records a new peak, and what it is made of. It runs in a callback.
func (t *Tracer) setPeak(f *footprint, ctx cuda.Context, own ownMemory) {
	f.Footprint = outcome.Footprint{Peak: own.riseSince(f.base)}
	for device := range own {
		then := f.start.devices[device]
		held := t.ledger.Held(device)
		counters := t.meter.Read(ctx, device, t.poolsOn(device), cuda.Pools|cuda.ViaHelper)
		askedDirectly := held.Direct - then.ledger.Direct
		askedOfPools := held.Pooled + held.Graphed - then.ledger.Pooled - then.ledger.Graphed
		reserved := counters.Reserved() - then.driver.Reserved()
		f.Asked += max(askedDirectly+askedOfPools, 0)
		f.InPools += max(reserved-askedOfPools, 0)
		f.Code += max(held.Code-then.ledger.Code, 0)
	}
	for _, handle := range t.liveContexts() {
		f.Code += f.contexts[handle]
	}
}

// closeFootprint must follow findProcessGrowth.
func (w *scopeWatch) closeFootprint(o *outcome.Outcome) {
	f := w.footprint
	if f == nil {
		return
	}
	w.stopFootprint(f)
	if o.ProcessGrowth == nil {
		f.addDoubt(doubt.NoOwnFigure)
	}
	o.Degrade(outcome.Unknown, f.doubt, outcome.FootprintPeak)
	figure := &o.Figures[outcome.FootprintPeak]
	if figure.Precision == outcome.Unknown {
		return
	}
	f.Kept = max(o.ProcessGrowth.Grown, 0)
	f.Peak = max(f.Peak, f.Kept)
	figure.N = f.Peak
	o.Footprint = &f.Footprint
}
