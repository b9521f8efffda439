package check

import (
	"slices"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
)

// doubtPinnedPools doubts the pinned peak where a pool's slabs and its blocks cannot be told apart.
func (c *Check) doubtPinnedPools() {
	o, pools := &c.outcome, c.outcome.PinnedPools
	if pools.SlabCounted {
		o.Degrade(outcome.Unknown, doubt.Of(doubt.SlabCounted), outcome.PinnedPeak)
	}
	if pools.Elsewhere != nil {
		precision := outcome.AtLeast
		if pools.SharedSlab {
			precision = outcome.Unknown
		}
		o.Degrade(precision, &doubt.Doubt{Cause: doubt.PinnedReused, Library: pools.Elsewhere}, outcome.PinnedPeak)
	}
	mayHaveUnseenSlabs := slices.ContainsFunc(c.device.Preloaded, func(l *known.Library) bool { return l.HidesPinned })
	if mayHaveUnseenSlabs || pools.Untraced {
		o.Degrade(outcome.AtLeast, doubt.Of(doubt.PinnedUntraced), outcome.PinnedPeak)
	}
}

// HandOut records a block of a user's pool. It opens no device.
func HandOut(c *ledger.Call, pool ledger.Layer, address uintptr, size int64) {
	askIfPinned := ledger.Process().HandOut(c, pool, address, size)
	if !askIfPinned {
		return
	}
	d := opened.Load() // a check is open
	memory, err := d.Driver.Get(0, "cuPointerGetAttribute", cuda.Out, cuda.PointerMemoryType, address)
	if err == nil && memory == cuda.MemoryHost { // ordinary host memory is an error
		d.Ledger.HandedOutUntracedPinned(c)
	}
}
