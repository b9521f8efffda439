package gauge

import (
	"sync"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
)

// slabs are the allocations that pools' blocks lie in. Counters show them as growth, which they are not.
type slabs struct {
	sync.Mutex
	sizes map[uintptr]int64 // by address
}

// slabBytes is what slabs take: the large ones in whole steps, while the small ones share steps.
type slabBytes struct{ large, small int64 }

func (s slabBytes) since(before slabBytes) int64 {
	return s.large - before.large + s.small - before.small
}

// readSlabs asks the driver about the slabs that it knows, and about new blocks.
func (g *Gauge) readSlabs() (total slabBytes) {
	g.slabs.Lock()
	defer g.slabs.Unlock()
	old := g.slabs.sizes
	fresh := g.ledger.Unplaced()
	if len(old)+len(fresh) == 0 {
		return total
	}
	g.slabs.sizes = map[uintptr]int64{}
	g.EachDevice(func(ctx cuda.Context, _ int, _ []uintptr) {
		for address, size := range old {
			if base, now := g.allocationAt(ctx, address); base == address && now == size {
				g.slabs.sizes[base] = size
			}
		}
		var base uintptr
		var size int64
		for _, address := range fresh {
			inLastSlab := address-base < uintptr(size)
			if !inLastSlab {
				base, size = g.allocationAt(ctx, address)
				g.slabs.sizes[base] = size
			}
		}
	})
	for _, size := range g.slabs.sizes {
		if size > cuda.Resolution/2 {
			total.large += (size + cuda.Resolution - 1) &^ (cuda.Resolution - 1)
		} else {
			total.small += size
		}
	}
	return total
}

// allocationAt returns the driver's allocation that holds an address. Its size is 0 if there is none.
func (g *Gauge) allocationAt(ctx cuda.Context, address uintptr) (base uintptr, size int64) {
	reply, _ := g.driver.GetAll(ctx, "cuMemGetAddressRange_v2", cuda.Out, cuda.Out, address)
	return reply[0], int64(reply[1])
}

// spareSlabs is how many more slabs a pool may have taken than it has used. Only the used ones can be found.
const spareSlabs = 7

// lessSlabs returns the growth that the change in slabs does not explain.
func lessSlabs(grown int64, before, after slabBytes) (int64, *doubt.Doubt) {
	change := after.since(before)
	rest := grown - change
	smallSlabsRound := after.small != before.small && -cuda.Resolution < rest && rest <= cuda.Resolution
	switch {
	case rest == 0, smallSlabsRound:
		return 0, nil
	case change <= 0, rest > 0 && !mayBeSpareSlabs(rest, change):
		return rest, nil
	case grown == 0:
		return 0, nil // the slabs were older, and had not been used
	}
	return 0, &doubt.Doubt{Cause: doubt.SlabGrowth, Count: grown}
}

func mayBeSpareSlabs(bytes, each int64) bool { return bytes%each == 0 && bytes <= spareSlabs*each }
