package ledger

import (
	"slices"

	"github.com/gpumem/gpumem/internal/stack"
)

// This file records what a Room has refused.

// Refusal is an allocation that did not fit.
type Refusal struct {
	Site   *stack.Site
	Size   int64
	Device int
	Times  int // how often the same was refused; the rest is of the last time

	By      *Room // the tightest around the call
	Left    int64
	Holders []Share // of what By was charged for on the device, in no order
}

const maxRefusals = 10

type holder struct {
	site   *stack.Site
	device int16
}

func (r *Room) holdersOn(device int) (shares []Share) {
	for h, amount := range r.holders {
		if int(h.device) == device {
			shares = append(shares, Share{amount, h.site})
		}
	}
	return shares
}

func (r *Room) list(refusal Refusal) {
	same := slices.IndexFunc(r.Refusals, func(old Refusal) bool {
		return old.Site == refusal.Site && old.Size == refusal.Size && old.Device == refusal.Device
	})
	refusal.Times = 1
	switch {
	case same >= 0:
		refusal.Times += r.Refusals[same].Times
		r.Refusals[same] = refusal
	case len(r.Refusals) < maxRefusals:
		r.Refusals = append(r.Refusals, refusal)
	default:
		r.Unlisted += r.Refusals[maxRefusals-1].Times
		r.Refusals[maxRefusals-1] = refusal
	}
}

// A block that leaks fills its room, and then leaks no more because it is refused. Its runs would look like those of
// a cache that has filled. So a scope notes a site that starves: a measured run is refused there, and is granted less
// there than an earlier call of the block was.

// grant is what one site was granted in a room.
type grant struct {
	now, most int64 // in this call of the block, and in the best of the earlier ones
	refused   bool  // in this call
}

// noteGrant tells the scopes around a call that it was granted some bytes, or for 0 that it was refused.
func noteGrant(o ownership, site *stack.Site, bytes int64) {
	for s := range o.scope.outward {
		g := s.grants.get(site)
		g.now += bytes
		g.refused = g.refused || bytes == 0
	}
}

// NextWarmup starts a call of the block that is not measured.
func (l *Ledger) NextWarmup(s *Scope) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.endGrants()
}

// endGrants ends a call of the block.
func (s *state) endGrants() {
	wasMeasured := s.usage.Runs > 0
	for site, g := range s.grants.byKey {
		if wasMeasured && g.refused && g.now < g.most {
			s.usage.Starved = site
		}
		*g = grant{most: max(g.most, g.now)}
	}
}
