package trace

import (
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/stack"
)

// A free that the driver refuses is a note, and the likely cause of a leak.
// If it is the second free of something, the note names the first.

// released returns what a release names. It is the same for calls that end the same thing.
func (c *call) released() (kind ledger.Kind, id uintptr) {
	switch c.row.action {
	case unmapBlocks, releaseBlock:
		return ledger.Virtual, c.arg(handle)
	case endContext:
		return ledger.Context, c.arg(handle)
	default:
		return c.row.kind, c.idOf(c.arg(handle))
	}
}

// noteRelease is for one that does not come to Tracer.freeNamed.
func (t *Tracer) noteRelease(c *call) {
	kind, id := c.released()
	t.ledger.NoteRelease(c.Site, kind, id)
}

// refused handles a release that failed.
func (t *Tracer) refused(c *call) {
	kind, named := c.released()
	ids := []uintptr{named}
	if kind == ledger.Virtual {
		ids = t.touchBlocks(c)
	}
	isLive := false
	for _, id := range ids {
		if id != 0 && t.ledger.FreeFailed(&c.Call, kind, id, c.result) {
			isLive = true
		}
	}
	var first *stack.Site
	if named != 0 && !isLive {
		first = t.ledger.LastRelease(kind, named)
	}
	t.ledger.Refused(&c.Call, c.result, first)
}
