package survey

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/ledger"
)

// What one test left and a later one freed would have been kept, had other tests run, or these in another order.
// So a package's record has a spare figure beside each kept one, which only such a run may use.

// spareOf names the spare figure for each total of what is kept.
var spareOf = map[string]baseline.Key{
	baseline.KeptBytes:   {Name: baseline.SpareBytes},
	baseline.KeptHandles: {Name: baseline.SpareHandles},
}

// cache is what the tests have left of one function's, in bytes or in handles.
type cache struct {
	remaining, replaced map[*ledger.Scope]int64 // by the test that made it
	purged              int64                   // freed by a test that put nothing in its place
	room                int                     // the most tests whose entries it has held at once, as far as that shows
}

// spare is how much more the cache would hold with the largest entries in it, and with no purge.
func (c *cache) spare() int64 {
	entries := slices.AppendSeq(slices.Collect(maps.Values(c.remaining)), maps.Values(c.replaced))
	slices.SortFunc(entries, func(a, b int64) int { return cmp.Compare(b, a) })
	spare := c.purged
	for _, n := range entries[:min(max(len(c.remaining), c.room), len(entries))] {
		spare += n
	}
	for _, n := range c.remaining {
		spare -= n
	}
	return spare
}

// spareFigures leaves out those that are 0.
func spareFigures(evicted []ledger.Evicted, remnants []ledger.Remnant) baseline.Figures {
	stillKeeps := ledger.Lines{}
	for _, rem := range remnants {
		stillKeeps.Add(rem.Site)
	}
	evicted = slices.DeleteFunc(evicted, func(e ledger.Evicted) bool {
		return !e.ByTest && !stillKeeps[e.Site.Line()] // it may have been a worker, for a finalizer
	})
	if len(evicted) == 0 {
		return baseline.Figures{}
	}

	caches := map[baseline.Key]*cache{}
	for _, e := range evicted {
		key, n := keptFigure(e.Site.UsersFunction(), e.IsHandle, e.Amount)
		if caches[key] == nil {
			caches[key] = &cache{remaining: map[*ledger.Scope]int64{}, replaced: map[*ledger.Scope]int64{}}
		}
		caches[key].replaced[e.Test] += n
	}
	for _, rem := range remnants {
		if len(rem.Tests) == 0 || isLibraryOwned(&rem.Holding) {
			continue
		}
		if key, n := keptFigure(rem.Site.UsersFunction(), rem.Kind.IsHandle(), rem.Amount); caches[key] != nil {
			caches[key].remaining[rem.Tests[0]] += n
		}
	}
	type eviction struct {
		*cache
		during *ledger.Scope
	}
	makers := map[eviction][]*ledger.Scope{}
	for _, e := range evicted {
		key, n := keptFigure(e.Site.UsersFunction(), e.IsHandle, e.Amount)
		c := caches[key]
		atOnce := eviction{c, e.During}
		makers[atOnce] = appendNew(makers[atOnce], e.Test)
		_, hasReplaced := c.replaced[e.During]
		_, hasRemaining := c.remaining[e.During]
		if e.ByTest && !hasReplaced && !hasRemaining {
			c.replaced[e.Test] -= n
			c.purged += n
		} else {
			c.room = max(c.room, len(makers[atOnce]))
		}
	}

	figures := baseline.Figures{}
	for key, c := range caches {
		if spare := c.spare(); spare > 0 {
			figures[spareOf[key.Name]] += spare
		}
	}
	return figures
}
