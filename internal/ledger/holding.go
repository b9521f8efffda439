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
	Each   int64 // the size of each, or 0 if they differ

	Stray      bool     // some came from a goroutine or thread that the scope did not start
	Candidates []string // if they are shared: some of the scopes that were running when they were made
	FailedFree *FailedFree

	runs map[int32]bool
}

// Facts is what is known of a holding that may bear on whether it is a leak. Package verdict decides that.
type Facts struct {
	Use              known.Use
	Warm             bool // a warm-up made it, or it took the place of what one made
	Shared           bool // it may be for another test
	InAnothersWarmup bool // a shared worker made it while some check was warming up
	TornDown         bool // it was released only by the end of its context
	LevelledOff      bool // a second run of its test did not add to it; package survey sets this
}

// Runs returns how many runs left some.
func (h *Holding) Runs() int { return len(h.runs) }

func (h *Holding) merge(other Holding) {
	h.Amount = h.Plus(other.Amount)
	h.Stray = h.Stray || other.Stray
	h.FailedFree = cmp.Or(h.FailedFree, other.FailedFree)
	maps.Copy(h.runs, other.runs)
	if h.Each != other.Each {
		h.Each = 0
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

func (g *grouper) add(key holdingKey, e *entry, bytes int64) {
	if g.byKey == nil {
		g.byKey = map[holdingKey]*Holding{}
	}
	h := g.byKey[key]
	if h == nil {
		h = &Holding{
			Facts: key.Facts, Kind: key.kind, Site: key.site, Device: int(key.device), Each: bytes,
			Stray: key.stray, FailedFree: key.failedFree, runs: map[int32]bool{},
		}
		g.byKey[key] = h
	}
	h.merge(Holding{Amount: Amount{1, bytes}, Each: bytes})
	h.runs[e.run] = true
	if e.shared != nil {
		h.Candidates = e.shared.candidates
	}
}

// holdings also merges sites that have the same frames. That is slow, so it must run outside the ledger's lock.
func (g *grouper) holdings() []Holding {
	var all []Holding
	for _, h := range g.byKey {
		all = append(all, *h)
	}
	return merged(all, (*stack.Site).Key)
}

// look is the same for sites that a report shows alike. It reads the symbols of native code.
func look(s *stack.Site) string { return fmt.Sprint(s.API, s.Shown()) }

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
		h.runs = maps.Clone(h.runs)
		all = append(all, h)
	}
	slices.SortFunc(all, func(a, b Holding) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Kind, b.Kind), cmp.Compare(b.Count, a.Count),
			cmp.Compare(a.Device, b.Device), cmp.Compare(a.Site.Key(), b.Site.Key()))
	})
	return all
}
