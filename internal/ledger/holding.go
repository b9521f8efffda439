package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/stack"
)

// Holding is the live entries of one kind from one site.
type Holding struct {
	Amount
	Kind   Kind
	Site   *stack.Site
	Device int
	Each   int64 // the size of each, or 0 if they differ
	Use    known.Use

	Warm       bool     // a warm-up made them; only told of those that are notes
	TornDown   bool     // released only by the end of their context
	Stray      bool     // from a goroutine or thread that the scope did not start
	Rivals     []string // some scopes that were running when they were made, if they may be any test's
	FailedFree *FailedFree

	runs map[int32]bool
}

// Runs returns how many runs left some.
func (h *Holding) Runs() int { return len(h.runs) }

type groupKey struct {
	site              *stack.Site
	failed            *FailedFree
	device            int16
	kind              Kind
	use               known.Use
	stray, torn, warm bool
}

type grouper struct{ byKey map[groupKey]*Holding }

func (l *Ledger) groupOf(e *entry) groupKey {
	key := groupKey{site: e.site, failed: e.failed, device: e.device, kind: e.kind, stray: e.isStray, torn: e.torn}
	// A free of an address inside the entry, or by the wrong function, matched nothing at the time.
	for i := len(l.missed) - 1; i >= 0 && key.failed == nil; i-- {
		if f := l.missed[i]; f.tick >= e.born && f.id-e.id < uintptr(e.units()) {
			key.failed = f
		}
	}
	return key
}

func (g *grouper) add(key groupKey, e *entry, bytes int64) {
	h := g.byKey[key]
	if h == nil {
		if g.byKey == nil {
			g.byKey = map[groupKey]*Holding{}
		}
		h = &Holding{
			Kind: key.kind, Site: key.site, Device: int(key.device), Each: bytes, Use: key.use,
			Warm: key.warm, TornDown: key.torn, Stray: key.stray, FailedFree: key.failed, runs: map[int32]bool{},
		}
		g.byKey[key] = h
	}
	if h.merge(Holding{Amount: Amount{1, bytes}, Each: bytes}); e.stray != nil {
		h.Rivals = e.stray.rivals
	}
	h.runs[e.run] = true
}

func (h *Holding) merge(o Holding) {
	h.Amount, h.Stray, h.FailedFree = h.Plus(o.Amount), h.Stray || o.Stray, cmp.Or(h.FailedFree, o.FailedFree)
	if maps.Copy(h.runs, o.runs); h.Each != o.Each {
		h.Each = 0
	}
}

// holdings runs outside the ledger's lock.
func (g grouper) holdings() []Holding {
	var all []Holding
	for _, h := range g.byKey {
		all = append(all, *h)
	}
	return merged(all, (*stack.Site).Key)
}

// Look is the same for sites that a report shows alike. It reads the symbols of native code.
func Look(s *stack.Site) string { return fmt.Sprint(s.API, s.Shown()) }

// Alike merges the holdings that a report would show alike.
func Alike(holdings []Holding) []Holding { return merged(holdings, Look) }

// merged puts the largest first.
func merged(holdings []Holding, keyOf func(*stack.Site) string) (all []Holding) {
	if len(holdings) == 0 {
		return nil
	}
	type look struct {
		site string
		groupKey
	}
	index := map[look]int{}
	for _, h := range holdings {
		key := look{keyOf(h.Site), groupKey{device: int16(h.Device), kind: h.Kind, use: h.Use, torn: h.TornDown, warm: h.Warm}}
		if i, ok := index[key]; ok {
			all[i].merge(h)
		} else {
			index[key], h.runs = len(all), maps.Clone(h.runs)
			all = append(all, h)
		}
	}
	slices.SortFunc(all, func(a, b Holding) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Kind, b.Kind), cmp.Compare(b.Count, a.Count),
			cmp.Compare(a.Device, b.Device), cmp.Compare(a.Site.Key(), b.Site.Key()))
	})
	return all
}
