package ledger

import (
	"cmp"
	"slices"

	"github.com/gpumem/gpumem/internal/stack"
)

// Holding is the live entries of one kind from one site.
type Holding struct {
	Amount
	Kind   Kind
	Site   *stack.Site
	Device int
	Each   int64 // the size of each, or 0 if they differ
	Runs   int   // how many runs left some

	TornDown   bool // released only by the end of their context
	Claim      Claim
	Rivals     []string // other scopes that they may belong to
	FailedFree *FailedFree
}

type groupKey struct {
	site    *stack.Site
	failed  *FailedFree
	overlap *overlap
	origin  *Scope
	device  int16
	kind    Kind
	claim   Claim
	torn    bool
}

type group struct {
	Holding
	runs map[int32]bool
}

type grouper map[groupKey]*group

func (l *Ledger) groupOf(e *entry) groupKey {
	key := groupKey{site: e.site, failed: e.failed, overlap: e.overlap, device: e.device, kind: e.kind, claim: e.claim, torn: e.torn}
	if e.overlap != nil {
		key.origin = e.origin
	}
	// A free of an address inside the entry, or by the wrong function, matched nothing at the time.
	for i := len(l.missed) - 1; i >= 0 && key.failed == nil; i-- {
		if f := l.missed[i]; f.tick >= e.born && f.id-e.id < uintptr(e.units()) {
			key.failed = new(f)
		}
	}
	return key
}

func (g grouper) add(key groupKey, e *entry, bytes int64) {
	h := g[key]
	if h == nil {
		h = &group{runs: map[int32]bool{}, Holding: Holding{
			Kind: key.kind, Site: key.site, Device: int(key.device), Each: bytes,
			TornDown: key.torn, Claim: key.claim, FailedFree: key.failed,
		}}
		if key.overlap != nil {
			h.Rivals = key.overlap.rivals(e)
		}
		g[key] = h
	}
	h.merge(Holding{Amount: Amount{1, bytes}, Each: bytes})
	h.runs[e.run] = true
}

func (h *Holding) merge(o Holding) {
	h.Amount = h.Plus(o.Amount)
	h.Claim = max(h.Claim, o.Claim)
	h.FailedFree = cmp.Or(h.FailedFree, o.FailedFree)
	if o.Rivals != nil {
		h.Rivals = slices.Compact(slices.Sorted(slices.Values(slices.Concat(h.Rivals, o.Rivals))))
	}
	if h.Each != o.Each {
		h.Each = 0
	}
}

// holdings merges the groups that would look alike, and puts the largest first.
// It resolves stacks, so it runs outside the ledger's lock.
func (g grouper) holdings() []Holding {
	if len(g) == 0 {
		return nil
	}
	type look struct {
		site   string
		device int16
		kind   Kind
		torn   bool
	}
	alike := map[look]*group{}
	for key, h := range g {
		k := look{key.site.Key(), key.device, key.kind, key.torn}
		if first := alike[k]; first != nil {
			first.merge(h.Holding)
			for run := range h.runs {
				first.runs[run] = true
			}
		} else {
			alike[k] = h
		}
	}
	var all []Holding
	for _, h := range alike {
		h.Runs = len(h.runs)
		all = append(all, h.Holding)
	}
	slices.SortFunc(all, func(a, b Holding) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Kind, b.Kind), cmp.Compare(b.Count, a.Count),
			cmp.Compare(a.Device, b.Device), cmp.Compare(a.Site.Key(), b.Site.Key()))
	})
	return all
}
