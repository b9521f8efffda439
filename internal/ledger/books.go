package ledger

import (
	"cmp"
	"slices"

	"github.com/gpumem/gpumem/internal/stack"
)

// books is the running account of an open scope.
type books struct {
	config    Config
	goroutine uint64
	slot      int    // in the ledger's open scopes
	inner     int    // open scopes inside this one
	related   uint64 // the ledger's count of opened scopes, had only ones inside this opened since

	warming, collecting bool
	usedPool            bool

	entries  list
	crowds   []*crowd
	credits  map[string]int64 // by Site.Key
	contexts []uintptr
	settled  uint64
	excused  int64
	watched  map[uintptr]*Launches

	live, maybeLive int64
	run, maybeRun   Tally
	peaks           uint64 // how often the peak has risen
	timeline        Timeline

	sites   rows[*stack.Site, SiteUse]
	streams rows[uintptr, StreamUse]
	kernels rows[*Kernel, KernelUse]
	result  Result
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

func (b *books) counts(stream uintptr) bool {
	return len(b.config.Streams) == 0 || slices.Contains(b.config.Streams, stream)
}

func (b *books) uses(context uintptr) {
	if context != 0 && !slices.Contains(b.contexts, context) {
		b.contexts = append(b.contexts, context)
	}
}

// site returns a site's row, ready to change. Copying every row at each new peak
// would be slow, so a row saves its share of the peak when it next changes.
func (b *books) site(site *stack.Site) *SiteUse {
	row := b.sites.get(site)
	if row.peaks != b.peaks {
		row.AtPeak, row.peaks = row.live, b.peaks
	}
	return row
}

func (b *books) alloc(e *entry) {
	if !e.kind.OnDevice() {
		b.result.Pinned += e.size
		return
	}
	row := b.site(e.site)
	row.Allocated.add(e.size)
	row.live.add(e.size)
	b.streams.get(e.stream).Allocated.add(e.size)
	b.run.Allocated.add(e.size)
	if b.live += e.size; b.live > b.result.Peak {
		b.result.Peak = b.live
		b.peaks++
	}
	b.result.MaybePeak = max(b.result.MaybePeak, b.live+b.maybeLive)
	b.timeline.add(b.live)
}

func (b *books) allocMaybe(e *entry) {
	if e.kind.OnDevice() {
		b.maybeRun.Allocated.add(e.size)
		b.maybeLive += e.size
		b.result.MaybePeak = max(b.result.MaybePeak, b.live+b.maybeLive)
	}
}

func (b *books) release(e *entry) {
	row := b.site(e.site)
	row.live.Count--
	row.live.Bytes -= e.size
	b.live -= e.size
	b.timeline.add(b.live)
}

func (b *books) endRun() {
	r := &b.result
	r.Total = r.Total.plus(b.run)
	r.MaybeTotal = r.MaybeTotal.plus(b.run).plus(b.maybeRun)
	r.Worst = r.Worst.atLeast(b.run)
	r.MaybeWorst = r.MaybeWorst.atLeast(b.run.plus(b.maybeRun))
	b.run, b.maybeRun = Tally{}, Tally{}
}

func (b *books) finish() *Result {
	b.endRun()
	r := b.result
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
