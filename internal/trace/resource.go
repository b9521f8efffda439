package trace

import (
	"cmp"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/stack"
)

// pool is a pool that the program has made or used.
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

// idOf is a handle's id in the ledger. Each context numbers its texture and surface objects from 1.
func (c *call) idOf(handle uintptr) uintptr {
	if handle != 0 && (c.row.kind == ledger.Texture || c.row.kind == ledger.Surface) {
		return handle<<40 ^ c.Context
	}
	return handle
}

func (t *Tracer) create(c *call) {
	id := c.idOf(c.made())
	if t.record(c, c.row.kind, id, 0); c.has(size) {
		t.ledger.Place(c.row.kind, id, id, c.arg(size))
	}
}

// changeGreen follows green contexts. One belongs to a device, and its streams to it, whichever context is current.
func (t *Tracer) changeGreen(c *call) {
	if c.row.action == findGreenContext {
		if c.Context = c.made(); t.contextOf(c) != nil {
			t.contextOf(c).green.Store(true)
		}
		return
	}
	t.identify(c)
	t.mu.Lock()
	if c.row.action == createGreenContext {
		t.green[c.made()] = int(c.arg(narrow))
	}
	c.Context, c.Device = 0, t.green[cmp.Or(c.arg(other), c.made())]
	t.mu.Unlock()
	t.ledger.Alloc(&c.Call, c.row.kind, c.made(), 0)
}

// root returns what the calling goroutine is for: all that a free needs to know of its stack.
func (t *Tracer) root(c *call) goruntime.Root {
	if c.queued {
		return goruntime.OtherRoot
	} else if t.delegated.Load() > 0 {
		t.identify(c)
		return c.Root
	}
	return stack.MyRoot()
}

func (t *Tracer) release(c *call) {
	id := c.idOf(c.arg(handle))
	if c.row.kind.IsHandle() {
		t.forget(c, id)
	}
	t.noteFree(t.ledger.Free(c.row.kind, id, c.Tick, t.root(c)), false)
}

// forget drops what the tracer itself knows of a handle.
func (t *Tracer) forget(c *call, id uintptr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch c.row.kind {
	case ledger.Pool:
		if t.pools[id].born <= c.Tick {
			delete(t.pools, id)
			t.poolEnded.Store(c.Tick)
		}
	case ledger.Module, ledger.Library:
		t.forgetFunctions()
	case ledger.Graph, ledger.GraphExec:
		t.dropGraph(id, c.Tick)
	case ledger.Stream:
		if open := t.byStream[streamKey{handle: id}]; open != nil && open.origin == id && open.born <= c.Tick {
			t.closeCapture(open)
		} else if open != nil && open.joined[id] <= c.Tick {
			delete(t.byStream, streamKey{handle: id}) // or the next stream with this handle would be in the capture
		}
	case ledger.Event:
		delete(t.byEvent, id)
	case ledger.Context:
		delete(t.green, id)
	default:
	}
}

func (t *Tracer) createPool(c *call) {
	p := pool{device: deviceOf(cuda.Foreign[cuda.Placement](c.arg(desc))), born: c.Tick}
	t.mu.Lock()
	t.pools[c.made()] = p
	t.mu.Unlock()
	t.identify(c)
	c.Device = max(p.device, 0)
	t.ledger.Alloc(&c.Call, ledger.Pool, c.made(), 0)
}

// poolsOn returns the live pools on a device that the program has made or used.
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

func (t *Tracer) learnPool(handle uintptr, device int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, known := t.pools[handle]; !known {
		t.pools[handle] = pool{device: device}
	}
}

// poolDevice asks the driver about a pool that we did not see made, by way of its first allocation.
func (t *Tracer) poolDevice(c *call, address uintptr) (device int, known bool) {
	t.mu.Lock()
	p, known := t.pools[c.arg(other)]
	t.mu.Unlock()
	if known || t.isCaptured(c) {
		return p.device, known
	}
	memory, code := t.ask(c, "cuPointerGetAttribute", cuda.Out, cuda.PointerMemoryType, address)
	ordinal, otherCode := t.ask(c, "cuPointerGetAttribute", cuda.Out, cuda.PointerDevice, address)
	if device = int(int32(ordinal[0])); memory[0] == cuda.MemoryHost {
		device = -1
	}
	if known = code == 0 && otherCode == 0; known {
		t.learnPool(c.arg(other), device)
	}
	t.poolsFound.Add(1)
	return device, known
}

func (t *Tracer) allocateAsync(c *call) {
	s := step{op: stepAlloc, kind: ledger.Pooled, id: c.made(), bytes: int64(c.arg(size)), device: -1}
	if s.id == 0 {
		return // an allocation of no bytes
	}
	if c.has(other) {
		if device, known := t.poolDevice(c, s.id); known && device < 0 {
			s.kind = ledger.HostPooled
		} else if known {
			s.device = device
		}
	}
	t.identify(c)
	t.submit(c, &s)
}

func (t *Tracer) releaseAsync(c *call) {
	c.Root = t.root(c)
	t.submit(c, &step{op: stepFree, id: c.arg(handle)})
}
