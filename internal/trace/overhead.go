package trace

import (
	"cmp"
	"slices"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
)

// What CUDA keeps for itself is only ever a note, so here a busy driver or a failed query just costs one.

// defaultStack is a new context's stack limit.
const defaultStack = 1024

type stackLimit struct {
	device     int
	limit, set int64 // for each thread: as it is, and as the program last set it
}

func (t *Tracer) stackLimits(contexts []cuda.Context) map[cuda.Context]stackLimit {
	limits := map[cuda.Context]stackLimit{}
	t.visit(contexts, func(ctx cuda.Context, c *context) {
		if limit, err := t.driver.Get(ctx, "cuCtxGetLimit", cuda.Out, cuda.LimitStack); err == nil {
			limits[ctx] = stackLimit{c.device, int64(limit), c.stackSet.Load()}
		}
	})
	return limits
}

// hasPrimary reports whether a primary context that the program started is still alive on a device.
func (t *Tracer) hasPrimary(device int) bool {
	for _, c := range t.knownContexts() {
		if c.device == device && c.primary.Load() {
			return true
		}
	}
	return false
}

func (w *scopeWatch) findOverheads(o *outcome.Outcome) {
	o.Primaries = slices.DeleteFunc(o.Primaries, func(device int) bool { return !w.hasPrimary(device) })
	if len(o.Kernels) > 0 || w.missedDetails() {
		w.findStackGrowth(o)
	}
	if o.UsedPool || len(o.Primaries) > 0 {
		w.findIdleAndPrimaries(o)
	}
}

// findIdleAndPrimaries fills in what pools hold idle, and the size of each primary context that the scope started.
func (w *scopeWatch) findIdleAndPrimaries(o *outcome.Outcome) {
	o.PrimarySize = map[int]int64{}
	w.EachDevice(func(ctx cuda.Context, device int, pools []uintptr) {
		startedPrimary := slices.Contains(o.Primaries, device)
		parts := cuda.Pools
		if startedPrimary {
			parts |= cuda.Users | cuda.DeviceMemory
		}
		now := account{driver: w.meter.Read(ctx, device, pools, parts), ledger: w.ledger.Held(device)}
		if o.UsedPool {
			o.IdleInPools += now.driver.Idle()
		}
		if startedPrimary {
			o.PrimarySize[device] = now.driver.Process() - now.taken()
		}
	})
}

// findStackGrowth notes each context in which a launch made the driver raise the stack limit.
func (w *scopeWatch) findStackGrowth(o *outcome.Outcome) {
	contexts := o.Contexts
	if w.missedDetails() {
		contexts = w.liveContexts()
	}
	now := w.stackLimits(contexts)
	for _, ctx := range contexts {
		before, after := w.stacks[ctx], now[ctx]
		from := cmp.Or(before.limit, defaultStack)
		if after.set != before.set {
			from = after.set // the program chose that much itself
		}
		culprit := &ledger.Kernel{}
		for _, k := range o.Kernels {
			if k.Context == ctx && k.Local > max(from, culprit.Local) {
				culprit = k.Kernel
			}
		}
		mayBeOurs := culprit.Name != "" || w.missedDetails()
		if mayBeOurs && after.limit > from {
			o.Stacks = append(o.Stacks, outcome.StackGrowth{
				Kernel: culprit.Name, From: from, To: after.limit,
				Bytes: w.meter.StackBytes(after.device, after.limit-from),
			})
		}
	}
}
