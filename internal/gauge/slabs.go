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

// readSlabs asks the driver about the slabs that it knows, and about new blocks.
func (g *Gauge) readSlabs() (total slabBytes) {
	g.slabs.Lock()
	defer g.slabs.Unlock()
	old, fresh := g.slabs.sizes, g.ledger.Unplaced()
	if len(old)+len(fresh) == 0 {
		return total
	}
	g.slabs.sizes = map[uintptr]int64{}
	g.EachDevice(func(ctx cuda.Context, _ int, _ []uintptr) {
		ask := func(address uintptr) (uintptr, int64) {
			reply, _ := g.driver.GetAll(ctx, "cuMemGetAddressRange_v2", cuda.Out, cuda.Out, address) // of size 0 if it is none
			return reply[0], int64(reply[1])
		}
		for address, size := range old {
			if base, now := ask(address); base == address && now == size {
				g.slabs.sizes[base] = size
			}
		}
		var base uintptr
		var size int64
		for _, address := range fresh {
			if address-base >= uintptr(size) {
				base, size = ask(address)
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

// spareSlabs is how many more slabs a pool may have taken than it has used. Only the used ones can be found.
const spareSlabs = 7

// lessSlabs returns the growth that the change in slabs does not explain.
func lessSlabs(grown int64, before, after slabBytes) (int64, *doubt.Doubt) {
	change := after.large - before.large + after.small - before.small
	switch rest := grown - change; {
	case after.small != before.small && -cuda.Resolution < rest && rest <= cuda.Resolution, rest == 0:
		return 0, nil
	case change <= 0, rest > 0 && (rest%change != 0 || rest > spareSlabs*change):
		return rest, nil
	case grown == 0:
		return 0, nil // the slabs were older, and had not been used
	}
	return 0, &doubt.Doubt{Cause: doubt.SlabGrowth, Count: grown}
}
