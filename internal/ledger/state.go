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
	slot      int    // in the ledger's open scopes
	inner     int    // open scopes inside this one
	related   uint64 // the ledger's count of opened scopes, had only ones inside this opened since

	warming, collecting bool
	usedPool            bool

	entries  list
	overlaps []*overlap
	credits  map[string]int64 // by Site.Key
	contexts []uintptr
	settled  uint64

	live, doubtedLive int64
	run, doubtedRun   Tally
	peaks             uint64 // how often the peak has risen
	timeline          Timeline

	sites   rows[*stack.Site, SiteUse]
	streams rows[uintptr, StreamUse]
	kernels rows[*Kernel, KernelUse]
	usage   Usage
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

func (b *state) counts(stream uintptr) bool {
	return len(b.config.Streams) == 0 || slices.Contains(b.config.Streams, stream)
}

func (b *state) uses(context uintptr) {
	if context != 0 && !slices.Contains(b.contexts, context) {
		b.contexts = append(b.contexts, context)
	}
}

// site returns a site's row, ready to change. Copying every row at each new peak
// would be slow, so a row saves its share of the peak when it next changes.
func (b *state) site(site *stack.Site) *SiteUse {
	row := b.sites.get(site)
	if row.peaks != b.peaks {
		row.AtPeak, row.peaks = row.live, b.peaks
	}
	return row
}

func (b *state) alloc(e *entry) {
	if !e.kind.OnDevice() {
		b.usage.Pinned += e.size
		return
	}
	row := b.site(e.site)
	row.Allocated.add(e.size)
	row.live.add(e.size)
	b.streams.get(e.stream).Allocated.add(e.size)
	b.run.Allocated.add(e.size)
	if b.live += e.size; b.live > b.usage.Peak {
		b.usage.Peak = b.live
		b.peaks++
	}
	b.usage.WithDoubted.Peak = max(b.usage.WithDoubted.Peak, b.live+b.doubtedLive)
	b.timeline.add(b.live)
}

func (b *state) allocDoubted(e *entry) {
	if e.kind.OnDevice() {
		b.doubtedRun.Allocated.add(e.size)
		b.doubtedLive += e.size
		b.usage.WithDoubted.Peak = max(b.usage.WithDoubted.Peak, b.live+b.doubtedLive)
	}
}

func (b *state) release(e *entry) {
	row := b.site(e.site)
	row.live.Count--
	row.live.Bytes -= e.size
	b.live -= e.size
	b.timeline.add(b.live)
}

func (b *state) endRun() {
	r := &b.usage
	r.Total = r.Total.plus(b.run)
	r.WithDoubted.Total = r.WithDoubted.Total.plus(b.run).plus(b.doubtedRun)
	r.Worst = r.Worst.atLeast(b.run)
	r.WithDoubted.Worst = r.WithDoubted.Worst.atLeast(b.run.plus(b.doubtedRun))
	b.run, b.doubtedRun = Tally{}, Tally{}
}

func (b *state) finish() *Usage {
	b.endRun()
	r := b.usage
	r.Runs = max(r.Runs, 1)
	r.Timeline, r.UsedPool, r.Contexts = b.timeline, b.usedPool, b.contexts
	for site := range b.sites.byKey {
		row := b.site(site)
		row.Site = site
		r.Sites = append(r.Sites, *row)
	}
	for stream, row := range b.streams.byKey {
		row.Stream = stream
		r.Streams = append(r.Streams, *row)
	}
	for kernel, row := range b.kernels.byKey {
		row.Kernel = kernel
		slices.Sort(row.Streams)
		r.Kernels = append(r.Kernels, *row)
	}
	slices.SortFunc(r.Streams, func(a, b StreamUse) int { return cmp.Compare(a.Stream, b.Stream) })
	slices.SortFunc(r.Kernels, func(a, b KernelUse) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Local, b.Local), cmp.Compare(a.Shared, b.Shared))
	})
	return &r
}
