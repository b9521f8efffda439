package ledger

import (
	"cmp"
	"slices"

	"github.com/gpumem/gpumem/internal/stack"
)

// A block that leaks fills its room, and then leaks no more because it is refused. Its runs would look like those of
// a cache that has filled. So a scope notes a site that starves: a measured run is refused there, and is granted less
// there than an earlier call of the block was.

// RoomUse is how the calls of a scope's block fared in the rooms around it.
type RoomUse struct {
	Starved      []Starved // the one that came closest to fitting first
	FirstCallEnd uint64    // by the ledger's clock, of the first call that was granted anything
	AskedSize    bool      // so it may have held back without a refusal

	// Stranded is, by device, the rest of the scope's slabs that its warm-up's blocks lie in, and so keep taken.
	// It is nil unless a site starved.
	Stranded map[int]int64
}

// Starved is a site that starves on a device.
type Starved struct {
	Site   *stack.Site
	Device int
	Short  int64 // the fewest bytes that would have let a refused call through
}

// grant is what one site was granted on one device.
type grant struct {
	now, most int64 // in this call of the block, and in the best of the earlier ones
	short     int64 // as in Starved, for this call; 0 if nothing was refused
	starvedBy int64 // and for the calls in which it starved
}

// leastShort returns the smaller of two shortfalls, of which the first may be 0 for none.
func leastShort(old, short int64) int64 { return min(cmp.Or(old, short), short) }

// noteGrant tells the scopes around a call that it was granted some bytes.
func noteGrant(o ownership, c *Call, bytes int64) {
	for s := range o.scope.outward {
		s.grants.get(holder{c.Site, int16(c.Device)}).now += bytes
	}
}

// noteShort tells them that it was refused, for want of some bytes.
func noteShort(o ownership, c *Call, short int64) {
	for s := range o.scope.outward {
		g := s.grants.get(holder{c.Site, int16(c.Device)})
		g.short = leastShort(g.short, short)
	}
}

// noteAskedSize tells them that it was told the size of a smaller card.
func noteAskedSize(o ownership) {
	for s := range o.scope.outward {
		s.usage.Room.AskedSize = true
	}
}

// NextWarmup starts a call of the block that is not measured.
func (l *Ledger) NextWarmup(s *Scope) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.endGrants(s)
}

// endGrants ends a call of the block.
func (l *Ledger) endGrants(s *Scope) {
	use, wasMeasured := &s.usage.Room, s.usage.Runs > 0
	for _, g := range s.grants.byKey {
		if g.now > 0 && use.FirstCallEnd == 0 {
			use.FirstCallEnd = l.clock
		}
		if wasMeasured && g.short > 0 && g.now < g.most {
			g.starvedBy = leastShort(g.starvedBy, g.short)
		}
		*g = grant{most: max(g.most, g.now), starvedBy: g.starvedBy}
	}
}

// closeGrants ends the last call. It must come while the scope still lists its entries.
func (l *Ledger) closeGrants(s *Scope) {
	l.endGrants(s)
	use := &s.usage.Room
	for at, g := range s.grants.byKey {
		if g.starvedBy > 0 {
			use.Starved = append(use.Starved, Starved{at.site, int(at.device), g.starvedBy})
		}
	}
	if len(use.Starved) > 0 {
		slices.SortFunc(use.Starved, func(a, b Starved) int { return cmp.Compare(a.Short, b.Short) })
		use.Stranded = l.stranded(s)
	}
}

func (l *Ledger) stranded(s *Scope) map[int]int64 {
	rest := map[*entry]int64{} // of each slab
	for block := range s.survivors {
		if block.kind != Block || !block.Warm || block.isOverhead() {
			continue
		}
		l.slabsAt(block.id, block.id+uintptr(block.size), func(slab *entry) {
			if !slab.kind.TakesRoom() || slab.seq <= s.start {
				return
			}
			if _, isKnown := rest[slab]; !isKnown {
				rest[slab] = slab.size
			}
			rest[slab] -= block.size
		})
	}
	bytes := map[int]int64{}
	for slab, left := range rest {
		bytes[int(slab.device)] += max(left, 0) // a block can span several slabs
	}
	return bytes
}
