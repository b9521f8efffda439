package trace

import (
	"slices"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
)

// What CUDA keeps for itself is only ever a note, so here a busy driver or a failed query just costs one.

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

func (w *scopeWatch) findOverheads(o *outcome.Outcome) {
	if len(o.Kernels) > 0 || w.missedDetails() {
		w.findStackGrowth(o)
	}
	if !o.UsedPool && len(o.Primaries) == 0 {
		return
	}
	o.PrimarySize = map[int]int64{}
	w.EachDevice(func(ctx cuda.Context, device int, custom []uintptr) {
		pools := w.meter.Pools(ctx, device, custom)
		if o.UsedPool {
			o.IdleInPools += pools.Idle()
		}
		if slices.Contains(o.Primaries, device) {
			o.PrimarySize[device] = w.meter.Share(ctx, device) - pools.Reserved - pools.GraphReserved - w.ledger.Held(device).Direct
		}
	})
}

func (w *scopeWatch) findStackGrowth(o *outcome.Outcome) {
	contexts := o.Contexts
	if w.missedDetails() {
		contexts = w.liveContexts()
	}
	now := w.stackLimits(contexts)
	for _, ctx := range contexts {
		after, before := now[ctx], w.stacks[ctx]
		if before.limit == 0 {
			before.limit = defaultStack
		}
		if after.set != before.set {
			before.limit = after.set
		}
		culprit := &ledger.Kernel{}
		for _, k := range o.Kernels {
			if k.Context == ctx && k.Local > before.limit && k.Local > culprit.Local {
				culprit = k.Kernel
			}
		}
		if (culprit.Name != "" || w.missedDetails()) && after.limit > before.limit {
			o.Stacks = append(o.Stacks, outcome.StackGrowth{
				Kernel: culprit.Name, From: before.limit, To: after.limit,
				Bytes: w.meter.StackBytes(after.device, after.limit-before.limit),
			})
		}
	}
}
