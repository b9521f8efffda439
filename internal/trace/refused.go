package trace

import (
	"sync"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/stack"
)

// A free that the driver refuses is a note, and the likely cause of a leak. If it is the second
// free of something, the note names the first, so the latest frees are remembered.

// maxRecentFrees is how far back a first free is found.
const maxRecentFrees = 4096

// recentFrees is a ring. Each slot has its own lock, so that threads do not wait for each other.
type recentFrees struct {
	count atomic.Uint64
	slots [maxRecentFrees]struct {
		sync.Mutex
		freed freed
		site  *stack.Site
	}
}

// freed is the same for calls that end the same thing.
type freed struct {
	id     uintptr
	kind   ledger.Kind
	action action
}

func freedBy(c *call) freed {
	f := freed{c.idOf(c.arg(handle)), c.row.kind, c.row.action}
	if f.action == releaseAsync {
		f.action = release // each takes the other's pointers
	}
	return f
}

func (r *recentFrees) add(c *call) {
	slot := &r.slots[r.count.Add(1)%maxRecentFrees]
	slot.Lock()
	slot.freed, slot.site = freedBy(c), c.Site
	slot.Unlock()
}

// find returns the site of the latest call that freed the same, or nil.
func (r *recentFrees) find(f freed) *stack.Site {
	newest := r.count.Load()
	for back := range min(newest, maxRecentFrees) {
		slot := &r.slots[(newest-back)%maxRecentFrees]
		slot.Lock()
		same, site := slot.freed == f, slot.site
		slot.Unlock()
		if same {
			return site
		}
	}
	return nil
}

// refused handles a release that failed.
func (t *Tracer) refused(c *call) {
	f := freedBy(c)
	kind, ids := f.kind, []uintptr{f.id}
	switch f.action {
	case unmapBlocks, releaseBlock:
		kind, ids = ledger.Virtual, t.touchBlocks(c)
	case endContext:
		kind = ledger.Context
	default:
	}
	isLive := false
	for _, id := range ids {
		if id != 0 && t.ledger.FreeFailed(&c.Call, kind, id, c.result) {
			isLive = true
		}
	}
	var first *stack.Site
	if f.id != 0 && !isLive {
		first = t.recentFrees.find(f)
	}
	t.ledger.Refused(&c.Call, c.result, first)
}
