package trace

import (
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/ledger"
)

// pool is one of the driver's pools for async allocations, which the program has made or used.
type pool struct {
	device int    // or notOnDevice
	born   uint64 // 0 if we did not see it made
}

// notOnDevice is the device of memory on the host.
const notOnDevice = -1

func deviceOf(p *cuda.Placement) int {
	if p.Location != cuda.LocationDevice {
		return notOnDevice
	}
	return int(p.Device)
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

func (t *Tracer) learnPool(handle uintptr, device int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, known := t.pools[handle]; !known {
		t.pools[handle] = pool{device: device}
	}
}

// forgetPool needs t.mu.
func (t *Tracer) forgetPool(handle uintptr, tick uint64) {
	if t.pools[handle].born <= tick {
		delete(t.pools, handle)
		t.poolEnded.Store(tick)
	}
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

// poolDevice returns the device of a call's pool. For one that we did not see made, it queries the new allocation.
func (t *Tracer) poolDevice(c *call, address uintptr) (device int, known bool) {
	t.mu.Lock()
	p, known := t.pools[c.arg(other)]
	t.mu.Unlock()
	if known || t.isCaptured(c) { // the driver does not know a captured allocation yet
		return p.device, known
	}
	memory, memoryCode := t.query(c, "cuPointerGetAttribute", cuda.Out, cuda.PointerMemoryType, address)
	ordinal, ordinalCode := t.query(c, "cuPointerGetAttribute", cuda.Out, cuda.PointerDevice, address)
	device = int(int32(ordinal[0]))
	if memory[0] == cuda.MemoryHost {
		device = notOnDevice
	}
	known = memoryCode == 0 && ordinalCode == 0
	if known {
		t.learnPool(c.arg(other), device)
	}
	t.poolsFound.Add(1)
	return device, known
}

func (t *Tracer) allocateAsync(c *call) {
	id, bytes := c.made(), int64(c.arg(size))
	isPlain := !c.has(other) && !t.capturing()
	if isPlain || id == 0 { // 0 is an allocation of no bytes
		t.record(c, ledger.Pooled, id, bytes)
		return
	}
	s := step{op: stepAlloc, kind: ledger.Pooled, id: id, bytes: bytes, device: streamsDevice}
	if c.has(other) { // it names its pool
		device, known := t.poolDevice(c, s.id)
		if known && device < 0 {
			s.kind = ledger.HostPooled
		} else if known {
			s.device = device
		}
	}
	t.identify(c)
	t.submit(c, &s)
}
