package ledger

import (
	"cmp"
	"slices"

	"github.com/gpumem/gpumem/internal/stack"
)

// state is what is known so far of an open scope.
type state struct {
	config    Config
	goroutine uint64
	kin       *stack.Kin
	slot      int // among the inner scopes of the one around it

	start, pausedAt, resumed    uint64 // by the ledger's clock
	paused, warming, collecting bool
	detached                    bool // it is the outermost of a paused test

	entries   list
	credits   map[string]int64 // by Site.Line
	collected []collected
	contexts  []uintptr
	named     []namedStream
	settled   uint64

	marks                  totals // as they were at the last accrue, plus what has been charged here since
	runGrouped, ownGrouped Tally
	grouped                Counts // of groups that are not charged here

	recent window
	live   int64
	run    Tally
	peaks  uint64 // how often the peak has risen

	sites   rows[*stack.Site, SiteUse]
	streams rows[uintptr, StreamUse]
	kernels rows[*Kernel, KernelUse]
	usage   Usage
}

// namedStream is a stream of Config.Streams.
type namedStream struct {
	handle uintptr
	ended  uint64 // when it was destroyed; the handle may be another stream's after that
	seen   bool   // it is known to have been a stream
}

func (b *state) name(stream uintptr) *namedStream {
	if i := slices.IndexFunc(b.named, func(n namedStream) bool { return n.handle == stream }); i >= 0 {
		return &b.named[i]
	}
	return nil
}

// counts reports whether work on a stream, at a time, counts for budgets.
func (b *state) counts(stream uintptr, at uint64) bool {
	n := b.name(stream)
	return len(b.named) == 0 || n != nil && (n.ended == 0 || at < n.ended)
}

// rows is a map that remembers its last answer, since events come in loops.
type rows[K comparable, V any] struct {
	byKey   map[K]*V
	lastKey K
	last    *V
}

func (r *rows[K, V]) get(key K) *V {
	if r.last != nil && r.lastKey == key {
		return r.last
	}
	row := r.byKey[key]
	if row == nil {
		if r.byKey == nil {
			r.byKey = map[K]*V{}
		}
		row = new(V)
		r.byKey[key] = row
	}
	r.lastKey, r.last = key, row
	return row
}

func (b *state) uses(context uintptr) {
	if context != 0 && !slices.Contains(b.contexts, context) {
		b.contexts = append(b.contexts, context)
	}
}

// maxSites is the number of sites past which a scope's later ones share a row. Leaks keep their own sites.
const maxSites = 1 << 14

var otherSites = stack.NewSite("", stack.Frame{Function: "(call sites past the limit, merged)"})

// site returns a site's row, ready to change. Copying every row at each new peak
// would be slow, so a row saves its share of the peak when it next changes.
func (b *state) site(site *stack.Site) *SiteUse {
	if len(b.sites.byKey) >= maxSites && b.sites.byKey[site] == nil {
		site = otherSites
	}
	row := b.sites.get(site)
	if row.peaks != b.peaks {
		row.AtPeak, row.peaks = row.live, b.peaks
	}
	return row
}

// apply counts an event that has left the window.
func (b *state) apply(e *event) {
	u := &b.usage
	switch {
	case e.run != 0:
		b.endAllocations()
		u.Timeline.markRun(e.run)
	case e.row == nil: // it was a slab
	case e.pinned:
		u.Pinned += e.size
	default:
		if e.row.peaks != b.peaks {
			e.row.AtPeak, e.row.peaks = e.row.live, b.peaks
		}
		if e.stream == nil {
			e.row.live = e.row.live.Plus(Amount{-1, -e.size})
			b.live -= e.size
		} else {
			for _, amount := range [...]*Amount{&e.row.live, &e.row.Allocated, &e.stream.Allocated, &b.run.Allocated} {
				amount.add(e.size)
			}
			b.live += e.size
		}
		if b.live > u.Peak {
			u.Peak = b.live
			b.peaks++
		}
		u.Timeline.add(b.live)
	}
}

func (c *Counts) addRun(run Tally) { c.Total, c.Worst = c.Total.plus(run), c.Worst.atLeast(run) }

func (b *state) endAllocations() {
	b.usage.addRun(Tally{Allocated: b.run.Allocated})
	b.run.Allocated = Amount{}
}

// endRun ends the figures that do not pass through the window.
func (b *state) endRun() {
	b.usage.addRun(Tally{Copied: b.run.Copied})
	b.grouped.addRun(b.runGrouped)
	b.run.Copied, b.runGrouped = 0, Tally{}
}

func (b *state) finish() {
	b.flush()
	b.endAllocations()
	b.endRun()
}

func (b *state) result() *Usage {
	u := b.usage
	u.Runs, u.Contexts = max(u.Runs, 1), b.contexts
	for site, row := range b.sites.byKey {
		b.site(site).Site = site
		u.Sites = append(u.Sites, *row)
	}
	for stream, row := range b.streams.byKey {
		if *row != (StreamUse{}) {
			row.Stream = stream
			u.Streams = append(u.Streams, *row)
		}
	}
	for kernel, row := range b.kernels.byKey {
		row.Kernel = kernel
		slices.Sort(row.Streams)
		u.Kernels = append(u.Kernels, *row)
	}
	for _, n := range b.named {
		if !n.seen {
			u.UnseenStreams = append(u.UnseenStreams, n.handle)
		}
	}
	slices.SortFunc(u.Streams, func(a, b StreamUse) int { return cmp.Compare(a.Stream, b.Stream) })
	slices.SortFunc(u.Kernels, func(a, b KernelUse) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Local, b.Local), cmp.Compare(a.Shared, b.Shared))
	})
	return &u
}
