package ledger

import (
	"cmp"
	"slices"
	"sort"
)

// span is addresses that an entry covers. The entry may have been recycled since.
type span struct {
	start, end uintptr
	entry      *entry
	seq        uint64
}

func (s span) isLive() bool { return s.entry.isStill(s.seq) }

func (s span) holds(start, end uintptr) bool { return s.start <= start && end <= s.end && s.isLive() }

// ranges finds entries by an address inside them. Few programs ask, so it stays empty until its owner builds it.
//
// Its spans lie in tiers, each sorted by address, and after those come the few newest. When there are enough of
// these they become a tier, and swallow each earlier one that is at most twice as long. So there are few tiers to
// search, and a span is sorted only a few times. A free costs nothing: its span goes when its tier is swallowed.
type ranges struct {
	built    bool
	spans    []reachingSpan
	tierEnds []int // in spans
	wasted   int   // how often searches have met a span that is not live
}

type reachingSpan struct {
	span
	reach uintptr // the highest end so far in its tier; unlike the ends, these are in order even if spans overlap
}

const maxUnsorted = 32

// tierStart returns where the ith tier starts. Past the last, that is where the unsorted spans do.
func (r *ranges) tierStart(i int) int {
	if i == 0 {
		return 0
	}
	return r.tierEnds[i-1]
}

func (r *ranges) unsorted() []reachingSpan { return r.spans[r.tierStart(len(r.tierEnds)):] }

func (r *ranges) add(s span) {
	if !r.built {
		return
	}
	if len(r.unsorted()) == maxUnsorted {
		r.makeTier()
	}
	r.spans = append(r.spans, reachingSpan{span: s})
}

// makeTier works in place, so that a program in a steady state causes no Go allocation.
func (r *ranges) makeTier() {
	for {
		from := r.tierStart(len(r.tierEnds))
		live := slices.DeleteFunc(r.unsorted(), func(s reachingSpan) bool { return !s.isLive() })
		r.spans = r.spans[:from+len(live)]
		last := len(r.tierEnds) - 1
		if last < 0 || from-r.tierStart(last) > 2*len(live) {
			break
		}
		r.tierEnds = r.tierEnds[:last]
	}
	tier := r.unsorted()
	if len(tier) < maxUnsorted/2 {
		return
	}
	slices.SortFunc(tier, func(a, b reachingSpan) int { return cmp.Compare(a.start, b.start) })
	var reach uintptr
	for i := range tier {
		reach = max(reach, tier[i].end)
		tier[i].reach = reach
	}
	r.tierEnds = append(r.tierEnds, len(r.spans))
}

// near calls f for the spans that may overlap some addresses, live or not.
func (r *ranges) near(start, end uintptr, f func(*span)) {
	for i, tierEnd := range r.tierEnds {
		tier := r.spans[r.tierStart(i):tierEnd]
		at := sort.Search(len(tier), func(at int) bool { return tier[at].reach > start })
		for ; at < len(tier) && tier[at].start < end; at++ {
			f(&tier[at].span)
		}
	}
	unsorted := r.unsorted()
	for at := range unsorted {
		f(&unsorted[at].span)
	}
}

func (r *ranges) overlapping(start, end uintptr, f func(*entry)) {
	if r.wasted > len(r.spans) { // by now, dropping those is the cheaper way
		r.wasted, r.tierEnds = 0, r.tierEnds[:0]
		r.makeTier()
	}
	r.near(start, end, func(s *span) {
		switch {
		case s.start >= end || start >= s.end:
		case s.isLive():
			f(s.entry)
		default:
			r.wasted++
		}
	})
}

// remove is for an entry that lives on elsewhere.
func (r *ranges) remove(old span) {
	r.near(old.start, old.end, func(s *span) {
		if *s == old {
			s.seq = 0 // no live entry has that
		}
	})
}
