package trace

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// The ledger mirrors the driver, and may be wrong in some corner. So the driver is the second
// witness: to each allocation before it is reported, and to its own counts before a check passes.

type audits struct {
	// lagging is the bytes of all frees that the driver's count of a pool may not follow at once.
	lagging    atomic.Int64
	poolEnded  atomic.Uint64 // the tick at which one was last destroyed
	poolsFound atomic.Int64  // each brings what it held already into the count
	doubts     atomic.Int64  // how often the trace is known to have missed something
	last       atomic.Pointer[audit]
}

const graphStep = 32 << 20

// count is what the driver holds on one device.
type count struct {
	cuda.Pools
	held     ledger.Held
	inGraphs int64 // beyond what the ledger's graph memory can take
}

// audit is the driver's counts at a moment when no call was changing them.
type audit struct {
	devices             map[int]count
	lagging, poolsFound int64
	still               bool
}

func (t *Tracer) noteFree(freed ledger.Freed, async bool) {
	if freed.Kind == ledger.Pooled && (!async || freed.Tick < t.poolEnded.Load()) {
		t.lagging.Add(freed.Size)
	}
}

func (t *Tracer) blind(c *ledger.Call, why *doubt.Doubt) {
	t.doubts.Add(1)
	t.ledger.Doubt(c, false, why)
}

// audit reads the counts. Graph memory is counted until it is trimmed, which only a closing audit does.
func (t *Tracer) audit(closing bool) *audit {
	a, last := &audit{devices: map[int]count{}}, cmp.Or(t.last.Load(), &audit{})
	begun := hook.BeginQuiet()
	busy := t.EachDevice(func(ctx cuda.Context, device int, pools []uintptr) {
		now := count{Pools: t.meter.Pools(ctx, device, pools), held: t.ledger.Held(device)}
		beyond := func() int64 { return max(now.GraphUsed-now.held.Graphed-int64(now.held.Graphs)*graphStep, 0) }
		before, known := last.devices[device]
		if now.inGraphs = beyond(); known && now.inGraphs > before.inGraphs {
			if now.inGraphs = before.inGraphs; closing && t.trimGraphs(ctx, device) {
				now.Pools = t.meter.Pools(ctx, device, pools)
				now.inGraphs = beyond()
			}
		}
		a.devices[device] = now
	})
	a.lagging, a.poolsFound = t.lagging.Load(), t.poolsFound.Load()
	if a.still = begun.End() && busy == nil; a.still {
		if t.last.Swap(a); a.unexplained(last) != nil {
			t.doubts.Add(1)
		}
	}
	return a
}

// trimGraphs must run in a visit. It reports whether all graph memory that is left is in use.
func (t *Tracer) trimGraphs(ctx cuda.Context, device int) bool {
	for handle, c := range t.knownContexts() {
		if !c.ended && c.device == device && (t.capturing() || t.driver.Call(handle, "cuCtxSynchronize") != nil) {
			return false
		}
	}
	return t.driver.Call(ctx, "cuDeviceGraphMemTrim", uintptr(device)) == nil
}

// unexplained is about growth since an earlier audit that the ledger does not have.
func (a *audit) unexplained(before *audit) *doubt.Doubt {
	if !a.still || !before.still || a.poolsFound != before.poolsFound {
		return nil
	}
	for device, now := range a.devices {
		then := before.devices[device]
		inPools := now.Used - now.held.Pooled - (then.Used - then.held.Pooled) - (a.lagging - before.lagging)
		if bytes := max(inPools, 0) + max(now.inGraphs-then.inGraphs, 0); bytes > 0 {
			return &doubt.Doubt{Cause: doubt.Unexplained, Device: device, Count: bytes}
		}
	}
	return nil
}

// confirm asks the driver about each allocation that a scope has left, settles those that it does not have, and counts them.
func (t *Tracer) confirm(s *ledger.Scope, waited bool) (gone int) {
	byContext := map[cuda.Context][]ledger.Allocation{}
	for _, a := range t.ledger.Allocations(s) {
		if a.Kind != ledger.Graphed || waited {
			byContext[a.Context] = append(byContext[a.Context], a)
		}
	}
	if len(byContext) == 0 {
		return 0
	}
	t.visit(slices.Collect(maps.Keys(byContext)), func(ctx cuda.Context, _ *context) {
		missing := slices.DeleteFunc(byContext[ctx], func(a ledger.Allocation) bool {
			_, err := t.driver.GetAll(ctx, "cuMemGetAddressRange_v2", cuda.Out, cuda.Out, a.Address)
			return cuda.Code(err) != cuda.NotFound
		})
		if len(missing) == 0 {
			return
		}
		// A free that is still on its way to the ledger says who made it.
		begun := hook.BeginQuiet()
		defer begun.End()
		t.CatchUp()
		for _, a := range missing {
			if t.ledger.Free(a.Kind, a.Address, a.Tick, goruntime.OtherRoot).Size > 0 {
				gone++
			}
		}
	})
	return gone
}
