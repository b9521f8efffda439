package ledger

import (
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/stack"
)

// entry is one live resource.
type entry struct {
	id, context, stream uintptr
	size                int64
	born                uint64 // the call's tick
	seq                 uint64 // by the ledger's clock
	site                *stack.Site
	failed              *FailedFree

	origin     *Scope      // it counts for this scope and those around it
	stray      *strayEntry // set if it may be any of several tests'
	list       *list       // of the scope that has yet to judge it
	prev, next *entry

	offset  int64 // how much of it replaces a warm-up entry
	run     int32
	device  int16
	warm    int32 // scopes down to this depth were warming up when it was made; -1 for none
	kind    Kind
	use     known.Use
	isStray bool
	gone    bool // no longer on the device, though nobody has freed it
	torn    bool // gone with its context
}

// units is what a warm-up entry can offset: bytes, or one handle.
func (e *entry) units() int64 { return max(e.size, 1) }

// keptFor reports whether s holds the entry as the product of a warm-up.
func (e *entry) keptFor(s *Scope) bool { return s.depth <= e.warm || e.offset == e.units() }

// noted reports whether the entry is only ever a note.
func (e *entry) noted() bool { return e.use >= known.Slab }

// countsFor reports whether the entry is in the figures of a scope that it is charged to.
func (e *entry) countsFor(s *Scope) bool {
	return s.depth > e.warm && e.seq > s.start && !e.noted() && s.counts(e.stream, e.seq)
}

// list is newest first.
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

func (s *spares) take() *entry {
	if s.head == nil {
		batch := make([]entry, 64)
		for i := range batch {
			s.put(&batch[i])
		}
	}
	e := s.head
	s.head = e.next
	return e
}

func (s *spares) put(e *entry) {
	*e = entry{next: s.head}
	s.head = e
}
