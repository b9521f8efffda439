package trace

import (
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// call is a driver call or a notice, on its way to the ledger. See hook.Event for its fields.
type call struct {
	ledger.Call
	row      *row
	ownSite  *stack.Site // its Site, before a delegation or an asker adds to that; nil until findOwnSite
	result   int
	injected bool
	queued   bool
	endings  hook.Endings

	nativeThread bool
	inPoolCall   bool
	identified   bool // Who has been filled in

	params, symbol, nativeStack uintptr
}

func (c *call) has(r role) bool { return c.row.has(r) }

// arg returns a parameter, or 0 if the function has none in that role.
func (c *call) arg(r role) uintptr {
	p := &c.row.params[r]
	at := c.params + p.offset
	switch {
	case p.name == "":
		return 0
	case r == value32:
		return uintptr(*cuda.Foreign[uint32](at))
	}
	return *cuda.Foreign[uintptr](at)
}

// made returns the handle that the call produced.
func (c *call) made() uintptr {
	if at := c.arg(out); at != 0 {
		return *cuda.Foreign[uintptr](at)
	}
	return 0
}

// setStream gives each of the two default streams one handle: 0 for the legacy one, and cuda.PerThreadStream.
func (c *call) setStream(s uintptr) {
	switch {
	case s == 0 && c.row.perThread:
		c.Stream = cuda.PerThreadStream
	case s == cuda.LegacyStream:
		c.Stream = 0
	default:
		c.Stream = s
	}
}

// idOf is a handle's id in the ledger. Some kinds have small numbers, which each context may use.
func (c *call) idOf(handle uintptr) uintptr {
	isNumbered := c.row.kind == ledger.Texture || c.row.kind == ledger.Surface || c.row.kind == ledger.Code
	if handle != 0 && isNumbered {
		return handle<<40 ^ c.Context
	}
	return handle
}

// query asks the driver about a call's handles. It fails if they may have ended since the call.
func (t *Tracer) query(c *call, name string, args ...uintptr) (reply cuda.Reply, code int) {
	if c.queued {
		alive := hook.BeginQuery(c.endings)
		defer hook.EndQuery()
		if !alive {
			return cuda.Reply{}, cuda.NotSupported
		}
	}
	return t.driver.OnHelper(c.Context, name, args...)
}
