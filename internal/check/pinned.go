package check

import (
	"slices"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/known"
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
	for _, block := range pools.Unplaced {
		mayHaveUnseenSlabs = mayHaveUnseenSlabs || c.device.isPinned(block)
	}
	if mayHaveUnseenSlabs {
		o.Degrade(outcome.AtLeast, doubt.Of(doubt.PinnedUntraced), outcome.PinnedPeak)
	}
}

// isPinned asks the driver, which has an error for ordinary host memory.
func (d *Device) isPinned(address uintptr) bool {
	memory, err := d.Driver.Get(0, "cuPointerGetAttribute", cuda.Out, cuda.PointerMemoryType, address)
	return err == nil && memory == cuda.MemoryHost
}
