package trace

import (
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/stack"
)

// pool is a pool that the program made.
type pool struct {
	device int // -1 on the host
	born   uint64
}

func deviceOf(p *cuda.Placement) int {
	if p.Location != cuda.LocationDevice {
		return -1
	}
	return int(p.Device)
}

func (t *Tracer) record(c *call, kind ledger.Kind, id uintptr, bytes int64) {
	if id != 0 {
		t.identify(c)
		t.ledger.Alloc(&c.Call, kind, id, bytes)
	}
}

func (t *Tracer) create(c *call) {
	t.identify(c)
	if c.has(narrow) { // a green context, which belongs to a device and not to the current context
		c.Context, c.Device = 0, int(c.arg(narrow))
	}
	if t.ledger.Alloc(&c.Call, c.row.kind, c.made(), 0); c.has(size) {
		t.ledger.Place(c.row.kind, c.made(), c.made(), c.arg(size))
	}
}

// root returns what the calling goroutine is for: all that a free needs to know of its stack.
func (t *Tracer) root(c *call) stack.Root {
	if c.queued {
		return stack.Other
	} else if t.delegated.Load() > 0 {
		t.identify(c)
		return c.Root
	}
	return stack.RootOf(stack.Goroutine())
}

func (t *Tracer) release(c *call) {
	id := c.arg(handle)
	if c.row.kind.IsHandle() {
		t.forget(c, id)
	}
	t.ledger.Free(c.row.kind, id, c.Tick, t.root(c))
}

// forget drops what the tracer itself knows of a handle.
func (t *Tracer) forget(c *call, id uintptr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch c.row.kind {
	case ledger.Pool:
		if t.pools[id].born <= c.Tick {
			delete(t.pools, id)
		}
	case ledger.Module, ledger.Library:
		t.forgetFunctions()
	case ledger.Graph, ledger.GraphExec:
		t.dropGraph(id, c.Tick)
	case ledger.Stream:
		if open := t.byStream[streamKey{handle: id}]; open != nil && open.origin == id && open.born <= c.Tick {
			t.closeCapture(open)
		}
	default:
	}
}

func (t *Tracer) createPool(c *call) {
	p := pool{deviceOf(cuda.Foreign[cuda.Placement](c.arg(desc))), c.Tick}
	t.mu.Lock()
	t.pools[c.made()] = p
	t.mu.Unlock()
	t.identify(c)
	c.Device = max(p.device, 0)
	t.ledger.Alloc(&c.Call, ledger.Pool, c.made(), 0)
}

// poolsOn returns the live pools that the program made on a device.
func (t *Tracer) poolsOn(device int) (handles []uintptr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for handle, p := range t.pools {
		if p.device == device {
			handles = append(handles, handle)
		}
	}
	return handles
}

func (t *Tracer) allocateAsync(c *call) {
	s := step{op: stepAlloc, kind: ledger.Pooled, id: c.made(), bytes: int64(c.arg(size)), device: -1}
	if s.id == 0 {
		return // an allocation of no bytes
	}
	if c.has(other) {
		t.mu.Lock()
		p, custom := t.pools[c.arg(other)]
		t.mu.Unlock()
		if custom && p.device < 0 {
			s.kind = ledger.HostPooled
		} else if custom {
			s.device = p.device
		}
	}
	t.identify(c)
	t.submit(c, &s)
}

func (t *Tracer) releaseAsync(c *call) {
	c.Root = t.root(c)
	t.submit(c, &step{op: stepFree, id: c.arg(handle)})
}
