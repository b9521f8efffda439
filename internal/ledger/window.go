package ledger

import (
	"slices"
	"sort"

	"github.com/gpumem/gpumem/internal/known"
)

// That an allocation is a pool's slab shows only when the pool hands out a block of it, and a peak
// cannot be taken back. So a scope's allocations and frees wait in a window before they are counted.

const (
	minWindow = 1 << 7 // each event waits for at least so many later ones
	maxWindow = 1 << 16
)

type eventType uint8

const (
	cancelled eventType = iota // an allocation that turned out to be a slab
	deviceAlloc
	scratchAlloc
	pinnedAlloc
	pinnedSlabAlloc
	deviceFree
	pinnedFree
	runStart
)

type event struct {
	entry  *entry // of an allocation; it may have been recycled since
	seq    uint64 // the entry's, or for another event the ledger's clock; so these are in order
	row    *SiteUse
	stream *StreamUse
	size   int64
	run    int32
	typ    eventType
}

func (e *event) isAlloc() bool {
	return e.typ == deviceAlloc || e.typ == pinnedAlloc || e.typ == pinnedSlabAlloc
}

func (e *event) mayBeSlab() bool {
	return e.isAlloc() && e.entry.isStill(e.seq) && !e.entry.kind.IsBlock()
}

// window is a ring whose length is a power of two.
type window struct {
	events      []event
	first, used int
}

func (w *window) at(i int) *event { return &w.events[(w.first+i)&(len(w.events)-1)] }

// grow doubles a full window.
func (w *window) grow() {
	w.events = slices.Concat(w.events[w.first:], w.events[:w.first], make([]event, w.used))
	w.first = 0
}

func (w *window) dropOldest() {
	w.first = (w.first + 1) & (len(w.events) - 1)
	w.used--
}

func (s *state) countAlloc(e *entry, hasPools bool) {
	typ := pinnedAlloc
	switch {
	case e.kind == Scratch:
		typ = scratchAlloc
	case e.kind.OnDevice():
		typ = deviceAlloc
	case e.use == known.PinnedSlab:
		typ = pinnedSlabAlloc
	}
	if s.recent.isFull() {
		s.emptySome(hasPools)
	}
	next := s.recent.next(typ, e.seq)
	next.entry, next.size = e, e.size
	next.row, next.stream = s.siteRow(e.site), s.streams.get(e.stream)
}

func (s *state) countFree(e *entry, now uint64, hasPools bool) {
	typ := pinnedFree
	if e.kind.OnDevice() {
		typ = deviceFree
	}
	if s.recent.isFull() {
		s.emptySome(hasPools)
	}
	next := s.recent.next(typ, now)
	next.size, next.row = e.size, s.siteRow(e.site)
}

func (s *state) countRunStart(now uint64, hasPools bool) {
	run := int32(s.usage.Runs)
	if s.recent.events == nil {
		s.apply(&event{typ: runStart, run: run}) // a scope that allocates nothing needs no window
		return
	}
	if s.recent.isFull() {
		s.emptySome(hasPools)
	}
	s.recent.next(runStart, now).run = run
}

// next adds an event, whose other fields are left over from an older one. The caller sets those that its type has.
func (w *window) next(typ eventType, seq uint64) *event {
	e := w.at(w.used)
	w.used++
	e.typ, e.seq = typ, seq
	return e
}

func (w *window) isFull() bool { return w.used == len(w.events) }

// emptySome makes room in a full window. That grows only in a process that has called NewLayer.
func (s *state) emptySome(hasPools bool) {
	w := &s.recent
	if w.events == nil {
		w.events = make([]event, 2*minWindow)
		s.usage.Timeline.reserve() // now, so that later events allocate nothing
		return
	}
	for range minWindow { // many at once, which is quicker
		mustStay := hasPools && w.used < maxWindow && w.at(0).mayBeSlab()
		if mustStay {
			break
		}
		s.apply(w.at(0))
		w.dropOldest()
	}
	if w.isFull() {
		w.grow()
	}
}

// cancel takes an allocation out of the window, and reports whether it was still there.
func (s *state) cancel(e *entry) bool {
	w := &s.recent
	i := sort.Search(w.used, func(i int) bool { return w.at(i).seq >= e.seq })
	isThere := i < w.used && w.at(i).seq == e.seq && w.at(i).isAlloc()
	if isThere {
		w.at(i).typ = cancelled
	}
	return isThere
}

// flush counts all that is in the window.
func (s *state) flush() {
	for i := range s.recent.used {
		s.apply(s.recent.at(i))
	}
	s.recent.used = 0
}

// apply counts an event that leaves the window.
func (s *state) apply(e *event) {
	switch e.typ {
	case deviceAlloc:
		e.row.Allocated.add(e.size)
		e.stream.Allocated.add(e.size)
		s.run.Allocated.add(e.size)
		s.changeOnDevice(e.row, Amount{1, e.size})
	case scratchAlloc:
		s.changeOnDevice(e.row, Amount{1, e.size})
	case deviceFree:
		s.changeOnDevice(e.row, Amount{-1, -e.size})
	case pinnedAlloc:
		s.usage.Pinned += e.size
		s.pinned.change(&e.row.pinned, Amount{1, e.size})
	case pinnedSlabAlloc:
		s.pinned.change(&e.row.pinned, Amount{1, e.size})
	case pinnedFree:
		s.pinned.change(&e.row.pinned, Amount{-1, -e.size})
	case runStart:
		s.endAllocations()
		s.usage.Timeline.markRun(int(e.run))
	case cancelled:
	}
}

func (s *state) changeOnDevice(row *SiteUse, by Amount) {
	s.onDevice.change(&row.onDevice, by)
	s.usage.Timeline.add(s.onDevice.live)
}
