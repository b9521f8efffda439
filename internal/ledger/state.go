package ledger

import (
	"cmp"
	"slices"

	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/stack"
)

// state is what is known so far of an open scope.
type state struct {
	config    Config
	goroutine uint64
	slot      int // its index among the inner scopes of the one around it

	warming  bool
	detached bool // it is the outermost scope of a test that waits in t.Parallel
	runs

	entries    list
	settled    uint64 // how many of them, and of inner scopes', have been freed
	recent     window
	warmFrees  warmFrees
	collecting bool
	collected  []finalizedEntry // freed since it began collecting
	contexts   []uintptr

	accrued      totals // the part of the ledger's totals that it has dealt with
	ownShared    Tally  // shared work that is charged to it
	othersShared Counts // shared work that is not, in the runs that have ended
	runShared    Tally  // and in this run

	run              Tally // of this run so far
	onDevice, pinned level

	sites   rows[*stack.Site, SiteUse]
	streams rows[uintptr, StreamUse]
	kernels rows[*Kernel, KernelUse]
	grants  rows[holder, grant]
	rounds  int // that have begun
	usage   Usage
}

// namedStream is a stream of Config.Streams.
type namedStream struct {
	handle uintptr
	ended  uint64 // when it was destroyed; the handle may be another stream's after that
	seen   bool   // it is known to have been a stream
}

// namedStream returns nil for a stream that the scope does not name.
func (s *life) namedStream(handle uintptr) *namedStream {
	for i := range s.named {
		if s.named[i].handle == handle {
			return &s.named[i]
		}
	}
	return nil
}

// countsStream reports whether work on a stream, at a time of the ledger's clock, counts for budgets.
func (s *life) countsStream(handle uintptr, at uint64) bool {
	if len(s.named) == 0 {
		return true
	}
	stream := s.namedStream(handle)
	return stream != nil && (stream.ended == 0 || at < stream.ended)
}

func (s *life) unseenStreams() (handles []uintptr) {
	for _, stream := range s.named {
		if !stream.seen {
			handles = append(handles, stream.handle)
		}
	}
	return handles
}

func (s *state) useContext(context uintptr) {
	if context != 0 && !slices.Contains(s.contexts, context) {
		s.contexts = append(s.contexts, context)
	}
}

// rows is a map that remembers its last answer, since events come in loops.
type rows[K comparable, V any] struct {
	byKey   map[K]*V
	lastKey K
	last    *V
}

// get adds the row if it is missing.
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

// maxSites is the number of sites past which a scope's later ones share a row. Leaks keep their own sites.
const maxSites = 1 << 14

var otherSites = stack.NewSite("", goruntime.Frame{Function: "(call sites past the limit, merged)"})

func (s *state) siteRow(site *stack.Site) *SiteUse {
	if s.sites.last != nil && s.sites.lastKey == site {
		return s.sites.last
	}
	return s.otherSiteRow(site)
}

func (s *state) otherSiteRow(site *stack.Site) *SiteUse {
	if len(s.sites.byKey) >= maxSites && s.sites.byKey[site] == nil {
		site = otherSites
	}
	return s.sites.get(site)
}

// endAllocations ends a run for the figures that pass through the window.
func (s *state) endAllocations() {
	s.usage.addRun(Tally{Allocated: s.run.Allocated})
	s.run.Allocated = Amount{}
}

// endRun ends a run for the other figures.
func (s *state) endRun() {
	s.usage.addRun(Tally{Copied: s.run.Copied})
	s.run.Copied = 0
	s.othersShared.addRun(s.runShared)
	s.runShared = Tally{}
}

// result turns the state of a closed scope into its record. It needs no lock.
func (s *state) result() *Usage {
	u := s.usage
	u.Runs = max(u.Runs, 1)
	u.Contexts = s.contexts
	u.FreedWarm = s.warmFrees != nil
	for site, row := range s.sites.byKey {
		row.AtPeak, row.AtPinnedPeak = s.onDevice.atPeak(&row.onDevice), s.pinned.atPeak(&row.pinned)
		row.Site = site
		u.Sites = append(u.Sites, *row)
	}
	for stream, row := range s.streams.byKey {
		if *row != (StreamUse{}) {
			row.Stream = stream
			u.Streams = append(u.Streams, *row)
		}
	}
	for kernel, row := range s.kernels.byKey {
		row.Kernel = kernel
		slices.Sort(row.Streams)
		u.Kernels = append(u.Kernels, *row)
	}
	u.Turnover = s.turnover.unmerged()
	slices.SortFunc(u.Streams, func(a, b StreamUse) int { return cmp.Compare(a.Stream, b.Stream) })
	slices.SortFunc(u.Kernels, func(a, b KernelUse) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Local, b.Local), cmp.Compare(a.Shared, b.Shared))
	})
	return &u
}
