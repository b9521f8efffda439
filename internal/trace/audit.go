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

// The ledger mirrors the driver, and may be wrong in some corner. So the driver is the second witness: an audit
// compares its counts with the ledger's before a check passes, and confirm asks it about each leak before one fails.

// audits is the Tracer's state for this file.
type audits struct {
	// laggingFrees is the bytes of all frees that the driver's count of a pool may not follow at once.
	laggingFrees atomic.Int64
	poolEnded    atomic.Uint64 // the tick at which one was last destroyed
	poolsFound   atomic.Int64  // older than the trace; each brings what it held already into the count
	misses       atomic.Int64  // how often the trace is known to have missed something

	auditsBegun              atomic.Uint64
	lastQuiet                atomic.Pointer[audit]
	lastOpening, lastClosing atomic.Pointer[audit] // quiet or not
}

// audit is the driver's counts and the ledger's, at one moment.
type audit struct {
	number                   uint64 // among those that have begun
	devices                  map[int]account
	laggingFrees, poolsFound int64
	quiet                    bool // no call was changing them, so they can be compared
}

// account is one device in an audit.
type account struct {
	driver        cuda.Counters // its cuda.Pools
	ledger        ledger.Held
	extraInGraphs int64 // beyond what the ledger's graph memory can take
}

// readAccount must run in a visit.
func (t *Tracer) readAccount(ctx cuda.Context, device int, pools []uintptr) account {
	const graphStep = 32 << 20 // the driver may round each allocation of a graph up by this much
	a := account{driver: t.meter.Read(ctx, device, pools, cuda.Pools), ledger: t.ledger.Held(device)}
	a.extraInGraphs = max(a.driver.GraphUsed-a.ledger.Graphed-int64(a.ledger.Graphs)*graphStep, 0)
	return a
}

// extraInPools is what the driver counts in pools and the ledger does not.
func (a account) extraInPools() int64 { return a.driver.PoolUsed - a.ledger.Pooled }

// taken is what the allocations that we know of take from the device, with the memory that pools hold idle.
func (a account) taken() int64 { return a.ledger.Direct + a.driver.Reserved() }

// noteFree counts a free that lags: a plain one of a pool's pointer, or any whose pool may have been destroyed.
func (t *Tracer) noteFree(freed *ledger.Freed, async bool) {
	if freed.Kind != ledger.Pooled {
		return
	}
	poolMayBeGone := freed.Tick < t.poolEnded.Load()
	if !async || poolMayBeGone {
		t.laggingFrees.Add(freed.Size)
	}
}

// noteMiss is for a call that may have allocated or freed, we cannot tell what.
func (t *Tracer) noteMiss(c *ledger.Call, why *doubt.Doubt) {
	t.misses.Add(1)
	t.ledger.Doubt(c, false, why)
}

// auditor keeps audits apart. The program's calls wait for each, and overlapping ones would leave them no gap.
var auditor = make(semaphore, 1)

// audit returns one that began after the call. Checks that open at the same time share one, as do those that close.
func (t *Tracer) audit(closing bool) *audit {
	latest := &t.lastOpening
	if closing {
		latest = &t.lastClosing
	}
	begunBefore := t.auditsBegun.Load()
	admitted := auditor.enter()
	if admitted {
		defer auditor.leave()
	}
	a := latest.Load()
	if a == nil || a.number <= begunBefore {
		a = t.newAudit(closing)
		latest.Store(a)
	}
	return a
}

// newAudit reads the counts. The driver counts freed graph memory until it is trimmed,
// so new growth there is believed only after a trim, which only a closing audit makes.
func (t *Tracer) newAudit(closing bool) *audit {
	last := cmp.Or(t.lastQuiet.Load(), &audit{})
	a := &audit{number: t.auditsBegun.Add(1), devices: map[int]account{}}
	quiet := hook.BeginQuiet()
	busy := t.EachDevice(func(ctx cuda.Context, device int, pools []uintptr) {
		now := t.readAccount(ctx, device, pools)
		before, known := last.devices[device]
		if known && now.extraInGraphs > before.extraInGraphs {
			trimmed := closing && t.trimGraphs(ctx, device)
			if trimmed {
				now = t.readAccount(ctx, device, pools)
			} else {
				now.extraInGraphs = before.extraInGraphs
			}
		}
		a.devices[device] = now
	})
	a.laggingFrees = t.laggingFrees.Load()
	a.poolsFound = t.poolsFound.Load()
	wasQuiet := quiet.End()
	a.quiet = wasQuiet && busy == nil
	if a.quiet {
		t.lastQuiet.Store(a)
	}
	if a.unexplained(last) != nil {
		t.misses.Add(1)
	}
	return a
}

// trimGraphs must run in a visit. It reports whether all graph memory that is left is in use.
func (t *Tracer) trimGraphs(ctx cuda.Context, device int) bool {
	for handle, c := range t.knownContexts() {
		if c.ended || c.device != device {
			continue
		}
		if t.capturing() {
			return false // a wait would break the capture
		}
		if err := t.driver.Call(handle, "cuCtxSynchronize"); err != nil {
			return false
		}
	}
	return t.driver.Call(ctx, "cuDeviceGraphMemTrim", uintptr(device)) == nil
}

// unexplained returns a doubt if the driver's counts have grown by more than the ledger's since an earlier audit.
func (a *audit) unexplained(before *audit) *doubt.Doubt {
	if !a.quiet || !before.quiet || a.poolsFound != before.poolsFound {
		return nil
	}
	lagging := a.laggingFrees - before.laggingFrees
	for device, now := range a.devices {
		then := before.devices[device]
		inPools := now.extraInPools() - then.extraInPools() - lagging
		inGraphs := now.extraInGraphs - then.extraInGraphs
		if bytes := max(inPools, 0) + max(inGraphs, 0); bytes > 0 {
			return &doubt.Doubt{Cause: doubt.Unexplained, Device: device, Count: bytes}
		}
	}
	return nil
}

// confirm asks the driver about each allocation that a scope has left, settles those that it does not
// have, and counts them. It knows a graph's only once the launch has run, so those need the wait before.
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
	var missing []ledger.Allocation
	t.visit(slices.Collect(maps.Keys(byContext)), func(ctx cuda.Context, _ *context) {
		missing = append(missing, t.notFoundIn(ctx, byContext[ctx])...)
	})
	if len(missing) == 0 {
		return 0
	}

	// A live pointer of another device may not be found either, and a pool's or a graph's memory can be on another
	// device than its stream. So every device is asked, and the entry stands unless its own was among them.
	asked := map[int]bool{}
	busy := t.EachDevice(func(ctx cuda.Context, device int, _ []uintptr) {
		asked[device] = true
		missing = t.notFoundIn(ctx, missing)
	})
	missing = slices.DeleteFunc(missing, func(a ledger.Allocation) bool { return !asked[a.Device] })
	if busy != nil || len(missing) == 0 {
		return 0
	}
	return t.settle(missing)
}

// notFoundIn must run in a visit. It reuses the slice.
func (t *Tracer) notFoundIn(ctx cuda.Context, all []ledger.Allocation) []ledger.Allocation {
	return slices.DeleteFunc(all, func(a ledger.Allocation) bool {
		_, err := t.driver.GetAll(ctx, "cuMemGetAddressRange_v2", cuda.Out, cuda.Out, a.Address)
		return cuda.Code(err) != cuda.NotFound
	})
}

// settle frees allocations in the ledger, and counts those whose free the trace has really missed.
func (t *Tracer) settle(missing []ledger.Allocation) (settled int) {
	// A free that is still on its way to the ledger goes first, since it says who made it.
	quiet := hook.BeginQuiet()
	defer quiet.End()
	t.CatchUp()
	for _, a := range missing {
		freed := t.ledger.Free(a.Kind, a.Address, a.Tick, goruntime.OtherRoot)
		if freed.Size > 0 {
			settled++
		}
	}
	return settled
}
