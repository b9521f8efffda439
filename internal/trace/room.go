package trace

import (
	"cmp"
	"math"
	"slices"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// This file makes the driver behave as a smaller card would. The ledger keeps each room's account.

// room is a ledger.Room, with whom to tell.
type room struct {
	*ledger.Room
	onRefusal func(ledger.Refusal)
}

// shrinking is the Tracer's state for this file.
type shrinking struct {
	rooms    roster[*room]
	totals   []int64                  // the real ones, by device; nil until the first room
	untraced map[uintptr]ledger.Freed // by thread: what it is about to free, if that is older than the trace
}

// Shrink implements outcome.Injector.
func (t *Tracer) Shrink(s *ledger.Scope, free int64, onRefusal func(ledger.Refusal)) (stop func() *outcome.Headroom) {
	helperIsReady := t.driver.RunOnHelper(hook.SeeRealCard())
	growth := t.startFootprint(s, false)
	totals := t.readTotals()
	devices, busy := t.readDevices(totals)
	if !helperIsReady {
		busy = doubt.Of(doubt.Busy)
	}

	r := &room{t.ledger.Shrink(s, free, devices), onRefusal}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.totals == nil {
		t.totals = totals
		hook.Properties.Raise() // for good, since the runtime may keep a total that we have shrunk
	}
	t.rooms.add(r)
	hook.Rooms.Raise()

	return func() *outcome.Headroom {
		t.CatchUp()
		hook.Rooms.Lower()
		t.mu.Lock()
		t.rooms.remove(r)
		t.mu.Unlock()
		t.ledger.Restore(r.Room)
		t.stopFootprint(growth)
		growth.noteRises(t.readOwnMemory())
		r.Doubt = cmp.Or(r.Doubt, busy)
		return &outcome.Headroom{Room: r.Room, Rises: growth.rises, RiseDoubt: growth.doubt}
	}
}

func (t *Tracer) readTotals() []int64 {
	totals := make([]int64, t.driver.Devices)
	t.Untraced(func() {
		for device := range totals {
			total, err := t.driver.Get(0, "cuDeviceTotalMem_v2", cuda.Out, uintptr(device))
			totals[device] = int64(total)
			if err != nil {
				totals[device] = math.MaxInt64 // so that no headroom is taken for too large
			}
		}
	})
	return totals
}

// readDevices returns how each device stands as a room begins.
func (t *Tracer) readDevices(totals []int64) (devices []ledger.DeviceRoom, busy *doubt.Doubt) {
	counters := make([]cuda.Counters, len(totals))
	busy = t.EachDevice(func(ctx cuda.Context, device int, _ []uintptr) {
		counters[device] = t.meter.Read(ctx, device, nil, cuda.DeviceMemory|cuda.Users)
	})
	for device, now := range counters {
		// Other processes' memory is left out where NVML allows, so that a busy runner changes no total.
		held := cmp.Or(now.Own, now.Used)
		if now.Total == 0 { // the device has no context yet, but NVML needs none
			now = t.meter.Read(0, device, nil, cuda.DeviceMemory)
		}
		devices = append(devices, ledger.DeviceRoom{ReallyFree: totals[device] - now.Used, HeldBefore: held})
	}
	return devices, busy
}

// tellOfRoom changes the figures that a call is about to return.
func (t *Tracer) tellOfRoom(c *call) {
	t.identify(c)
	var freeAt, totalAt uintptr // the program may ask for only one
	switch c.row.action {
	case tellMemory:
		freeAt, totalAt = c.arg(out), c.arg(other)
	case tellTotal:
		totalAt, c.Device = c.arg(out), int(c.arg(value32))
	default:
		totalAt, c.Device = c.arg(out)+totalInProperties, int(c.arg(value32))
		t.mu.Lock()
		*cuda.Foreign[int64](totalAt) = t.totals[c.Device]
		t.mu.Unlock()
	}
	free, total := figureAt(freeAt), figureAt(totalAt)
	*free, *total = t.ledger.SmallerCard(&c.Call, *free, *total)
}

// figureAt returns the figure at an address, or for 0 one that nobody reads.
func figureAt(address uintptr) *int64 {
	if address == 0 {
		return new(int64)
	}
	return cuda.Foreign[int64](address)
}

// fits reports whether the rooms around an allocation have space for it.
func (t *Tracer) fits(c *call) bool {
	if t.rooms.isEmpty() {
		return true
	}
	bytes := t.requested(c)
	if bytes == 0 {
		return true
	}
	refusal := t.ledger.Claim(&c.Call, bytes)
	if refusal == nil {
		return true
	}
	t.mu.Lock()
	rooms := slices.Clone(t.rooms.members)
	t.mu.Unlock()
	for _, r := range rooms {
		if r.Room == refusal.By {
			r.onRefusal(*refusal)
		}
	}
	return false
}

// beforeFree handles the question that comes before a free.
func (t *Tracer) beforeFree(c *call) {
	t.sampleFootprints(c) // this may be the peak
	var freeing ledger.Freed
	address := c.arg(handle)
	isLinear := c.row.kind == ledger.Plain && (c.row.action == release || c.row.action == releaseAsync)
	if isLinear && address != 0 && t.ledger.SizeOf(ledger.Plain, address) == 0 {
		freeing = t.describeUntraced(c, address)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if freeing.Size == 0 {
		delete(t.untraced, c.Thread)
	} else {
		t.untraced[c.Thread] = freeing
	}
}

// describeUntraced asks the driver about an allocation that is older than the trace. Its Size is 0 if that fails.
func (t *Tracer) describeUntraced(c *call, address uintptr) ledger.Freed {
	span, _ := t.query(c, "cuMemGetAddressRange_v2", cuda.Out, cuda.Out, address)
	memory, _ := t.query(c, "cuPointerGetAttribute", cuda.Out, cuda.PointerMemoryType, address)
	managed, _ := t.query(c, "cuPointerGetAttribute", cuda.Out, cuda.PointerIsManaged, address)
	device, code := t.query(c, "cuPointerGetAttribute", cuda.Out, cuda.PointerDevice, address)
	freeing := ledger.Freed{Kind: ledger.Plain, Size: int64(span[1]), Device: int(device[0])}
	switch {
	case code != 0:
		freeing.Size = 0
	case managed[0] != 0:
		freeing.Kind = ledger.Managed
	case memory[0] == cuda.MemoryHost:
		freeing.Kind = ledger.HostPooled
	}
	return freeing
}

// makeRoom follows a free while there is a room. freed is zero if the ledger had no such entry.
func (t *Tracer) makeRoom(c *call, freed ledger.Freed) {
	if !freed.WasKnown() {
		if c.row.flags()&hook.FreesMemory == 0 {
			return
		}
		t.mu.Lock()
		freed = t.untraced[c.Thread]
		delete(t.untraced, c.Thread)
		t.mu.Unlock()
	}
	if freed.Kind.IsHandle() {
		return
	}
	if !c.identified {
		t.identifyCaller(c)
	}
	if freed.WasKnown() || freed.Size > 0 {
		t.ledger.MakeRoom(&c.Call, freed)
	} else {
		t.ledger.DoubtRooms(&c.Call, doubt.FreedUnseen)
	}
}
