package ledger

import "slices"

// That an allocation is a pool's slab shows only when the pool hands out a block of it, and a peak
// cannot be taken back. So a scope's allocations and frees wait in a window before they are counted.

const (
	minWindow = 1 << 7
	maxWindow = 1 << 16
)

// event is an allocation, a free, or the start of a run.
type event struct {
	entry  *entry // for an allocation; it may have been recycled since
	seq    uint64
	row    *SiteUse
	stream *StreamUse // nil for a free
	size   int64
	run    int
	pinned bool
}

func (e *event) mayBeSlab() bool {
	return e.entry != nil && e.row != nil && e.entry.seq == e.seq && !e.entry.gone && !e.entry.kind.isBlock()
}

// window is a ring whose length is a power of two.
type window struct {
	events      []event
	first, used int
}

func (w *window) at(i int) *event { return &w.events[(w.first+i)&(len(w.events)-1)] }

// record adds an event. The window grows only in a process that has pools.
func (b *state) record(e event, pools bool) {
	w := &b.recent
	switch {
	case w.events == nil && e.run != 0:
		b.apply(&e)
		return
	case w.events == nil:
		w.events = make([]event, minWindow)
		b.usage.Timeline.reserve() // now, so that later events allocate nothing
	case w.used < len(w.events):
	case pools && w.used < maxWindow && w.at(0).mayBeSlab():
		w.events, w.first = slices.Concat(w.events[w.first:], w.events[:w.first], make([]event, w.used)), 0
	default:
		b.apply(w.at(0))
		w.first, w.used = (w.first+1)&(len(w.events)-1), w.used-1
	}
	*w.at(w.used) = e
	w.used++
}

func (b *state) flush() {
	for i := range b.recent.used {
		b.apply(b.recent.at(i))
	}
	b.recent.used = 0
}

func (b *state) alloc(e *entry, pools bool) {
	b.record(event{entry: e, seq: e.seq, row: b.site(e.site), stream: b.streams.get(e.stream), size: e.size, pinned: !e.kind.OnDevice()}, pools)
}

func (b *state) release(e *entry, pools bool) {
	b.record(event{row: b.site(e.site), size: e.size}, pools)
}

// cancel takes an allocation out of the window, if it is still there.
func (b *state) cancel(e *entry) bool {
	for i := b.recent.used - 1; i >= 0; i-- {
		if waiting := b.recent.at(i); waiting.entry == e && waiting.seq == e.seq {
			waiting.row = nil
			return true
		}
	}
	return false
}
