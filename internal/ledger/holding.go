package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/stack"
)

// Holding is the live entries of one kind from one site, of which the same is known.
type Holding struct {
	Amount
	Facts
	Kind   Kind
	Site   *stack.Site // nil for memory that only a counter shows
	Device int
	Each   int64  // the size of each, or 0 if they differ
	First  uint64 // when the oldest was made, by the ledger's clock
	Last   uint64 // and the newest

	Growth    Growth  // by the run that made them
	Garbage   RunSpan // in Usage.Turnover: the runs that made what a finalizer or reclaim freed
	CodeBytes int64   // for the kind Code, which like any handle has no Bytes

	Stray      bool     // some came from a goroutine or thread that the scope did not start
	Candidates []string // if they are shared: some of the scopes that were running when they were made
	FailedFree *FailedFree
}

// Facts is what is known of a holding that may bear on whether it is a leak. Package verdict decides that.
type Facts struct {
	Use              known.Use
	Warm             bool // a warm-up made it, or it took the place of what one made
	InnerWarmup      bool // that was the warm-up of a check inside a measured run
	Shared           bool // it may be for another test
	InAnothersWarmup bool // a shared worker made it while some check was warming up
	Outgrown         bool // it is overhead, which another check or a repeat has seen go on growing
	TornDown         bool // it was released only by the end of its context
}

// AddedByARun reports whether the measured runs added the holding, even if in an inner check's warm-up.
func (f Facts) AddedByARun() bool { return !f.Warm || f.InnerWarmup }

func (h *Holding) merge(other Holding) {
	h.Amount = h.Plus(other.Amount)
	h.First, h.Last = min(h.First, other.First), max(h.Last, other.Last)
	h.Stray = h.Stray || other.Stray
	h.FailedFree = cmp.Or(h.FailedFree, other.FailedFree)
	h.Growth.Merge(other.Growth)
	h.CodeBytes += other.CodeBytes
	h.addCandidates(other.Candidates)
	if h.Each != other.Each {
		h.Each = 0
	}
}

// addCandidates keeps the names sorted. Entries share their lists, so it changes none in place.
func (h *Holding) addCandidates(names []string) {
	if h.Candidates == nil {
		h.Candidates = names
	} else if len(names) > 0 && len(h.Candidates) < maxCandidates && !slices.Equal(h.Candidates, names) {
		h.Candidates = slices.Compact(slices.Sorted(slices.Values(slices.Concat(h.Candidates, names))))
	}
}

type holdingKey struct {
	Facts
	site       *stack.Site
	failedFree *FailedFree
	device     int16
	kind       Kind
	stray      bool
}

// grouper adds entries up. It does so under the ledger's lock, by the sites' addresses, which is quick.
type grouper struct{ byKey map[holdingKey]*Holding }

// holding adds an empty one if there is none.
func (g *grouper) holding(key holdingKey) *Holding {
	if g.byKey == nil {
		g.byKey = map[holdingKey]*Holding{}
	}
	h := g.byKey[key]
	if h == nil {
		h = &Holding{
			Facts: key.Facts, Kind: key.kind, Site: key.site, Device: int(key.device),
			Stray: key.stray, FailedFree: key.failedFree, Growth: Growth{},
		}
		g.byKey[key] = h
	}
	return h
}

// add adds an entry, of which so many bytes count, and which a run made.
func (g *grouper) add(key holdingKey, e *entry, bytes int64, run int) {
	h := g.holding(key)
	if e.kind == Code {
		h.CodeBytes += bytes
		bytes = 0
	}
	if h.Count == 0 {
		h.Each, h.First = bytes, e.seq
	}
	h.merge(Holding{Amount: Amount{1, bytes}, Each: bytes, First: e.seq, Last: e.seq})
	h.Growth.Add(run, e.units())
	if e.shared != nil {
		h.addCandidates(e.shared.candidates)
	}
}

// addWhole adds an entry as it is, apart from any scope's facts and runs.
func (g *grouper) addWhole(e *entry) {
	g.add(holdingKey{site: e.site, device: e.device, kind: e.kind}, e, e.size, 0)
}

func (g *grouper) has(use known.Use) bool {
	for key := range g.byKey {
		if key.Use == use {
			return true
		}
	}
	return false
}

// unmerged returns the holdings in no order.
func (g *grouper) unmerged() (all []Holding) {
	for _, h := range g.byKey {
		all = append(all, *h)
	}
	return all
}

// copied is unmerged for a grouper that goes on changing.
func (g *grouper) copied() []Holding {
	all := g.unmerged()
	for i := range all {
		all[i].Growth = maps.Clone(all[i].Growth)
	}
	return all
}

// holdings also merges sites that have the same frames. That is slow, so it must run outside the ledger's lock.
func (g *grouper) holdings() []Holding { return merged(g.unmerged(), (*stack.Site).Key) }

// look is the same for sites that a report shows alike. It reads the symbols of native code.
func look(s *stack.Site) string { return fmt.Sprint(s.API, s.Shown(), s.Purpose().Name) }

// Alike merges the holdings that a report would show alike.
func Alike(holdings []Holding) []Holding { return merged(holdings, look) }

// merged adds up the holdings whose sites have the same key, and puts the largest first.
func merged(holdings []Holding, keyOf func(*stack.Site) string) (all []Holding) {
	if len(holdings) == 0 {
		return nil
	}
	type mergeKey struct {
		Facts
		site   string
		device int
		kind   Kind
	}
	index := map[mergeKey]int{}
	for _, h := range holdings {
		key := mergeKey{h.Facts, keyOf(h.Site), h.Device, h.Kind}
		if i, ok := index[key]; ok {
			all[i].merge(h)
			continue
		}
		index[key] = len(all)
		growth := h.Growth // which the caller keeps
		h.Growth = Growth{}
		h.Growth.Merge(growth)
		all = append(all, h)
	}
	slices.SortFunc(all, func(a, b Holding) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Kind, b.Kind), cmp.Compare(b.Count, a.Count),
			cmp.Compare(a.Device, b.Device), cmp.Compare(a.Site.Key(), b.Site.Key()))
	})
	return all
}
