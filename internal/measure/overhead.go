package measure

import (
	"slices"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/verdict"
)

// What CUDA keeps for itself is only ever a note, so here a busy driver or a failed query just costs one.

const defaultStack = 1024

type stackLimit struct {
	device     int
	limit, set int64 // for each thread: as it is, and as the program last set it
}

func (s *Session) stackLimits(contexts []cuda.Context) map[cuda.Context]stackLimit {
	d, limits := s.device, map[cuda.Context]stackLimit{}
	_ = d.Visit(contexts, func(ctx cuda.Context, device int) {
		if limit, err := d.Driver.Get(ctx, "cuCtxGetLimit", cuda.Out, cuda.LimitStack); err == nil {
			limits[ctx] = stackLimit{device, int64(limit), d.Tracer.StackSet(ctx)}
		}
	})
	return limits
}

func (s *Session) findOverheads() {
	d, o := s.device, &s.outcome
	if len(o.Kernels) > 0 {
		s.findStackGrowth()
	}
	if !o.UsedPool && len(o.Primaries) == 0 {
		return
	}
	o.PrimarySize = map[int]int64{}
	_ = d.VisitDevices(func(ctx cuda.Context, device int, custom []uintptr) {
		pools := d.Meter.Pools(ctx, device, custom)
		if o.UsedPool {
			o.IdleInPools += pools.Idle()
		}
		if slices.Contains(o.Primaries, device) {
			o.PrimarySize[device] = d.Meter.Share(ctx, device) - pools.Reserved - pools.GraphReserved - d.Ledger.Direct(device)
		}
	})
}

func (s *Session) findStackGrowth() {
	o := &s.outcome
	now := s.stackLimits(o.Contexts)
	for _, ctx := range o.Contexts {
		after, before := now[ctx], s.stacks[ctx]
		if before.limit == 0 {
			before.limit = defaultStack
		}
		if after.set != before.set {
			before.limit = after.set
		}
		var culprit *ledger.Kernel
		for _, k := range o.Kernels {
			if k.Context == ctx && k.Local > before.limit && (culprit == nil || k.Local > culprit.Local) {
				culprit = k.Kernel
			}
		}
		if culprit != nil && after.limit > before.limit {
			o.Stacks = append(o.Stacks, verdict.StackGrowth{
				Kernel: culprit.Name, From: before.limit, To: after.limit,
				Bytes: s.device.Meter.StackBytes(after.device, after.limit-before.limit),
			})
		}
	}
}
