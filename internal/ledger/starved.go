package ledger

import (
	"cmp"

	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/stack"
)

// Code that leaks fills its room, and then leaks no more because it is refused. Its runs would look like those of
// a cache that has filled. So a scope notes a site that starves: it is refused, and fares worse than in the round
// before. A round is one call of the checked function, be it a warm-up or a measured run.

// RoomUse is how a scope's rounds fared in the rooms around it.
type RoomUse struct {
	Starved       []Starved // in no order
	FirstRoundEnd uint64    // by the ledger's clock, of the first round that was granted anything

	// Noticed says that the program was refused, or told the card's size: in the scope, or before or
	// beside it in a room around it. It may then have held back, without any site that starves.
	Noticed bool

	// Stranded is, by device, the rest of the scope's slabs that its live blocks lie in, and so keep taken.
	// It is nil unless a site starved.
	Stranded map[int]int64
}

// Starved is a site that starves on a device.
type Starved struct {
	Site   *stack.Site
	Device int
	Short  int64 // the fewest bytes that would have let a refused call through
}

// grant is how one site fared on one device.
type grant struct {
	now, before answers // in this round, and in the one before
	starvedBy   int64   // the least that was short in the rounds in which it starved
}

// answers is what a site was told in one round.
type answers struct {
	granted  int64 // bytes
	refusals int
	short    int64 // as in Starved
}

// areWorseThan counts refusals too, since a site that a pool served from a slab was granted nothing before.
func (a answers) areWorseThan(before answers) bool {
	return a.refusals > before.refusals || a.refusals > 0 && a.granted < before.granted
}

// leastShort returns the smaller of two shortfalls, of which the first may be 0 for none.
func leastShort(old, short int64) int64 { return min(cmp.Or(old, short), short) }

// noteGrant tells the scopes around a call that it was granted some bytes.
func noteGrant(o ownership, c *Call, bytes int64) {
	for s := range o.scope.outward {
		s.grants.get(holder{c.Site, int16(c.Device)}).now.granted += bytes
	}
}

// noteShort tells them that it was refused, for want of some bytes.
func noteShort(o ownership, c *Call, short int64) {
	for s := range o.scope.outward {
		now := &s.grants.get(holder{c.Site, int16(c.Device)}).now
		now.refusals++
		now.short = leastShort(now.short, short)
	}
}

// noteNoticed tells them, and the rooms around the call, that the program has learned of a smaller card.
func noteNoticed(o ownership, around []*Room) {
	for s := range o.scope.outward {
		s.usage.Room.Noticed = true
	}
	for _, r := range around {
		r.noticed = true
	}
}

// NextWarmup starts a round that is not measured.
func (l *Ledger) NextWarmup(s *Scope) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.nextRound(s)
}

// nextRound ends a round, if one has begun, and begins the next.
func (l *Ledger) nextRound(s *Scope) {
	use := &s.usage.Room
	hasRoundBefore := s.rounds > 1 // the first has none to fare worse than
	for _, g := range s.grants.byKey {
		if g.now.granted > 0 && use.FirstRoundEnd == 0 {
			use.FirstRoundEnd = l.clock
		}
		if hasRoundBefore && g.now.areWorseThan(g.before) {
			g.starvedBy = leastShort(g.starvedBy, g.now.short)
		}
		g.before, g.now = g.now, answers{}
	}
	s.rounds++
}

// closeGrants ends the last round. It must come while the scope still lists its entries.
func (l *Ledger) closeGrants(s *Scope) {
	l.nextRound(s)
	use := &s.usage.Room
	for _, r := range l.roomsNear(ownership{scope: s}) {
		use.Noticed = use.Noticed || r.noticed && s.Within(r.scope)
	}
	for at, g := range s.grants.byKey {
		if g.starvedBy > 0 {
			use.Starved = append(use.Starved, Starved{at.site, int(at.device), g.starvedBy})
		}
	}
	if len(use.Starved) > 0 {
		use.Stranded = l.stranded(s)
	}
}

func (l *Ledger) stranded(s *Scope) map[int]int64 {
	rest := map[*entry]int64{} // of each slab
	for block := range s.survivors {
		isLibrarysOwn := block.isOverhead() && block.use != known.Slab // one pool's block may be another's slab
		if block.kind != Block || isLibrarysOwn {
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
