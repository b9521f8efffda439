package trace

import (
	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// This file finds out who made a call, and where. That is most of an event's cost, so each action asks for its least.

// findOwnSite fills in the site and the root, which is all that a release needs.
func (c *call) findOwnSite() {
	native := stack.Native{ID: c.nativeStack, Resolve: hook.Frames, Whole: c.nativeThread}
	if c.queued {
		c.ownSite = stack.OffGo(c.row.api, native)
	} else {
		c.ownSite = stack.Here(c.row.api, native)
		c.Root = c.ownSite.Root
	}
	c.Site = c.ownSite
}

// findCaller fills in who is calling. A queued call came with all that can be known of that.
func (c *call) findCaller() {
	c.identified = true
	if !c.queued {
		c.SetToMe()
	}
}

// findSite is findCaller and findOwnSite.
func (c *call) findSite() {
	if c.ownSite == nil {
		c.findOwnSite()
	}
	c.Site, c.identified = c.ownSite, true
	if !c.queued {
		c.SetAt(c.Site)
	}
}

// identify fills in who is calling, from where, and on which device.
func (t *Tracer) identify(c *call) {
	c.findSite()
	if !t.delegations.isEmpty() {
		t.asDelegate(c)
	}
	if !c.queued {
		c.Site = c.Site.WithAsker()
	}
	t.locate(c)
}

// identifyCaller is identify for a call whose line no report shows.
func (t *Tracer) identifyCaller(c *call) {
	if !t.delegations.isEmpty() {
		t.identify(c)
		return
	}
	c.findCaller()
	t.locate(c)
}

// locate fills in the device, or clears a context that is not alive.
func (t *Tracer) locate(c *call) {
	state := t.contextOf(c)
	if state != nil {
		c.Device = state.device
	} else {
		c.Context = 0
	}
}
