package ledger

import "github.com/gpumem/gpumem/internal/stack"

// A block that leaks fills its room, and then leaks no more because it is refused. Its runs would look like those of
// a cache that has filled. So a scope notes a site that starves: a measured run is refused there, and is granted less
// there than an earlier call of the block was.

// Starved is such a site.
type Starved struct {
	Site  *stack.Site
	Short int64 // the fewest bytes that would have let a refused call through
	Grew  bool  // more than one call of the block was granted something there
}

// grant is what one site was granted in a room.
type grant struct {
	now, most int64 // in this call of the block, and in the best of the earlier ones
	calls     int   // how many calls got anything
	short     int64 // as in Starved, for this call; 0 if nothing was refused
}

// noteGrant tells the scopes around a call that it was granted some bytes.
func noteGrant(o ownership, site *stack.Site, bytes int64) {
	for s := range o.scope.outward {
		s.grants.get(site).now += bytes
	}
}

// noteShort tells them that it was refused, for want of some bytes.
func noteShort(o ownership, site *stack.Site, short int64) {
	for s := range o.scope.outward {
		if g := s.grants.get(site); g.short == 0 || short < g.short {
			g.short = short
		}
	}
}

// NextWarmup starts a call of the block that is not measured.
func (l *Ledger) NextWarmup(s *Scope) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.endGrants()
}

// endGrants ends a call of the block. Of the sites that starve, the scope keeps the one that was least short.
func (s *state) endGrants() {
	wasMeasured := s.usage.Runs > 0
	for site, g := range s.grants.byKey {
		if g.now > 0 {
			g.calls++
		}
		starves := wasMeasured && g.short > 0 && g.now < g.most
		if starves && (s.usage.Starved == nil || g.short < s.usage.Starved.Short) {
			s.usage.Starved = &Starved{Site: site, Short: g.short, Grew: g.calls > 1}
		}
		*g = grant{most: max(g.most, g.now), calls: g.calls}
	}
}
