package ledger

import (
	"slices"

	"github.com/gpumem/gpumem/internal/known"
)

// That an allocation is a pool's slab shows only when the pool hands out a block of it, and a peak
// cannot be taken back. So a scope's allocations and frees wait in a window before they are counted.

const (
	minWindow = 1 << 7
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
	seq    uint64
	row    *SiteUse
	stream *StreamUse
	size   int64
	run    int32
	typ    eventType
}

func (e *event) mayBeSlab() bool {
	isAlloc := e.typ == deviceAlloc || e.typ == pinnedAlloc || e.typ == pinnedSlabAlloc
	return isAlloc && e.entry.isStill(e.seq) && !e.entry.kind.IsBlock()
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
	*s.nextEvent(hasPools) = event{
		typ: typ, entry: e, seq: e.seq, size: e.size, row: s.siteRow(e.site), stream: s.streams.get(e.stream),
	}
}

func (s *state) countFree(e *entry, hasPools bool) {
	typ := pinnedFree
	if e.kind.OnDevice() {
		typ = deviceFree
	}
	*s.nextEvent(hasPools) = event{typ: typ, size: e.size, row: s.siteRow(e.site)}
}

func (s *state) countRunStart() {
	start := event{typ: runStart, run: int32(s.usage.Runs)}
	if s.recent.events == nil {
		s.apply(&start) // a scope that allocates nothing needs no window
	} else {
		*s.nextEvent(false) = start
	}
}

// nextEvent makes room for an event, and returns its place. The window grows only in a process that has called NewLayer.
func (s *state) nextEvent(hasPools bool) *event {
	w := &s.recent
	switch {
	case w.events == nil:
		w.events = make([]event, minWindow)
		s.usage.Timeline.reserve() // now, so that later events allocate nothing
	case w.used < len(w.events):
	case hasPools && w.used < maxWindow && w.at(0).mayBeSlab():
		w.grow()
	default:
		s.apply(w.at(0))
		w.dropOldest()
	}
	w.used++
	return w.at(w.used - 1)
}

// cancel takes an allocation out of the window, and reports whether it was still there.
func (s *state) cancel(e *entry) bool {
	for i := s.recent.used - 1; i >= 0; i-- {
		if waiting := s.recent.at(i); waiting.entry == e && waiting.seq == e.seq {
			waiting.typ = cancelled
			return true
		}
	}
	return false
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
