package ledger

import (
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/stack"
)

// entry is one live resource. A process can have millions, so its fields are ordered to pack well.
type entry struct {
	id, context, stream uintptr
	size                int64
	tick                uint64 // of the call that made it
	seq                 uint64 // when it was made, by the ledger's clock; no other entry has the same
	site                *stack.Site
	failedFree          *FailedFree

	origin     *Scope       // it is charged to this scope, and so counts for those around it
	starter    *Scope       // see Remnant
	shared     *sharedEntry // set if it may be any of several tests'
	list       *list        // of the scope that has yet to judge it, if any
	prev, next *entry
	sameBucket *entry // see index

	replaces  int64 // how many of its units took the place of a warm-up's entry that was freed
	run       int32 // of the scope that lists it
	warmDepth int32 // of the innermost scope that was warming up when it was made
	layer     Layer // of a block, or else ofDriver
	device    int16
	kind      Kind
	use       known.Use
	stray     bool // its goroutine's home is not origin
	offDevice bool // its bytes are gone, though nobody has freed it
	outgrown  bool // it is shared overhead, and a scope has seen its line go on growing
	judged    bool // a scope that listed it has closed, and passed it to no other
	tornDown  bool // it is offDevice because its context ended
}

// noWarmup is the warmDepth of an entry that no warm-up made. It is less than any scope's depth.
const noWarmup = -1

// units is an entry's bytes, or 1 for a handle.
func (e *entry) units() int64 {
	if e.kind.IsHandle() {
		return 1
	}
	return max(e.size, 1)
}

// isWarmFor reports whether s sees the entry as the product of a warm-up, or as its replacement.
// For a scope that opened inside that warm-up it is an ordinary entry.
func (e *entry) isWarmFor(s *Scope) bool { return s.depth <= e.warmDepth || e.replaces == e.units() }

// isOverhead reports whether the entry is a slab, a library's own or lazily loaded code, and so in no figure.
func (e *entry) isOverhead() bool { return e.use.IsOverhead() }

// isKeptOverhead is isOverhead, unless the entry is known to be a leak all the same.
func (e *entry) isKeptOverhead() bool { return e.isOverhead() && !e.outgrown }

// isStill reports whether a pointer that was kept is still that of the entry made at seq, and its bytes on the device.
func (e *entry) isStill(seq uint64) bool { return e.seq == seq && !e.offDevice }

// isWorthReclaiming reports whether an entry could be a leak of s, and the program may yet free it.
func (e *entry) isWorthReclaiming(s *Scope) bool {
	isOwn := !e.isKeptOverhead() && (s.warming || !e.isWarmFor(s))
	return !e.tornDown && (isOwn || s.mayBeGrowth(e))
}

// countsFor reports whether the entry is in the figures of a scope that it is charged to. The one overhead that
// counts is a slab of a pinned pool with no hooks: it is all that shows of that pool's blocks, so it is in PinnedPeak.
func (e *entry) countsFor(s *Scope) bool {
	isCounted := !e.isOverhead() || e.use == known.PinnedSlab
	isPinnedForAll := s.config.LimitsPinned && !e.kind.OnDevice() && e.stream == 0 // no named stream could have it
	isOnItsStreams := isPinnedForAll || s.countsStream(e.stream, e.seq)
	return isCounted && isOnItsStreams && s.depth > e.warmDepth && e.seq > s.start
}

// mayBeAnothers reports whether an entry that is charged to s may be for a test outside it.
func (e *entry) mayBeAnothers(s *Scope) bool {
	return e.shared != nil && e.shared.group.mayBeAnothers(s)
}

// inAnothersWarmup reports whether a shared worker made the entry while some scope was warming up, perhaps for that.
func (e *entry) inAnothersWarmup() bool {
	return e.shared != nil && e.shared.duringWarmup && !e.shared.group.private && e.stray
}

// list is the entries that a scope has yet to judge, newest first.
type list struct {
	head  *entry
	scope *Scope
}

func (l *list) add(e *entry) {
	e.list, e.prev, e.next = l, nil, l.head
	if l.head != nil {
		l.head.prev = e
	}
	l.head = e
}

func (e *entry) unlist() {
	switch {
	case e.list == nil:
		return
	case e.prev != nil:
		e.prev.next = e.next
	default:
		e.list.head = e.next
	}
	if e.next != nil {
		e.next.prev = e.prev
	}
	e.list, e.prev, e.next = nil, nil, nil
}

// all allows the loop's body to unlist the entry.
func (l *list) all(yield func(*entry) bool) {
	for e := l.head; e != nil; {
		next := e.next
		if !yield(e) {
			return
		}
		e = next
	}
}

// spares recycles entries, so that events cost the program's heap nothing.
type spares struct{ head *entry }

// take returns an entry that is all zero.
func (s *spares) take() *entry {
	if s.head == nil {
		batch := make([]entry, 64)
		for i := range batch {
			s.put(&batch[i])
		}
	}
	e := s.head
	s.head, e.next = e.next, nil
	return e
}

func (s *spares) put(e *entry) {
	*e = entry{}
	s.head, e.next = e, s.head
}
