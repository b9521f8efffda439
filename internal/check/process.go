package check

import (
	"cmp"
	"math"
	"time"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/reclaim"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/stack"
)

// Snapshot is the state of the whole process.
type Snapshot struct {
	outcome.Holdings
	Simulated bool
	Devices   []DeviceState
}

// DeviceState is one device in a Snapshot.
type DeviceState struct {
	cuda.Counters
	Name string
}

// TakeSnapshot waits for the device and reads everything. It reclaims nothing.
func TakeSnapshot() (*Snapshot, error) {
	defer KeepThread()()
	d, err := Ready()
	if err != nil {
		return nil, err
	}
	s := &Snapshot{Simulated: d.Simulated, Devices: make([]DeviceState, d.Driver.Devices)}
	err = d.Source.Wait()
	if err == nil {
		s.Holdings, err = d.Source.Holdings()
	}
	busy := d.Source.EachDevice(func(ctx cuda.Context, ordinal int, pools []uintptr) {
		s.Devices[ordinal].Counters = d.Meter.Read(ctx, ordinal, pools, cuda.Pools|cuda.DeviceMemory|cuda.Users)
	})
	s.Doubt = cmp.Or(s.Doubt, busy)
	for ordinal := range s.Devices {
		state := &s.Devices[ordinal]
		state.Name = d.Driver.Name(ordinal)
		if state.Total == 0 { // the device has no context that works, but NVML needs none
			whole := d.Meter.Read(0, ordinal, nil, cuda.DeviceMemory)
			state.Used, state.Total = whole.Used, whole.Total
			state.Alone = false // or Process would take that for ours
		}
	}
	return s, err
}

// ReclaimAll takes every step of reclaim for the whole process.
func ReclaimAll(hooks []func()) (r outcome.Reclaimed, err error) {
	defer KeepThread()()
	d, err := Ready()
	if err != nil {
		return r, err
	}
	last, why := d.Source.Taken()
	ladder := newLadder(d, d.Ledger.ScopeOf(stack.Me()), hooks)
	ladder.Done = func(step outcome.Step) {
		now, whyNow := d.Source.Taken()
		r.Bytes[step] = max(last-now, 0)
		last = now
		why = cmp.Or(why, whyNow)
	}
	ladder.Enough = func(int) bool { return false }
	r.Simulated = d.Simulated
	r.Pending, err = ladder.Climb()
	return r, cmp.Or(err, render.NotReclaimed(why))
}

// ReclaimRest is reclaim for what no open check holds. left says whether there is anything
// to get back, and failing whether that is worth waiting for, as long as grace.
func ReclaimRest(d *Device, hooks []func(), grace time.Duration, left, failing func() bool) (*doubt.Doubt, error) {
	defer KeepThread()()
	ladder := newLadder(d, d.Ledger.ScopeOf(stack.Me()), hooks)
	ladder.Left = func() (bool, uint64) {
		d.Source.CatchUp()
		return left(), d.Ledger.Frees()
	}
	ladder.Failing = func() bool {
		d.Source.CatchUp()
		return failing()
	}
	ladder.Enough = func(idleRounds int) bool { return idleRounds >= reclaim.FewRounds && !failing() }
	ladder.Grace = grace
	ladder.Trim = func() {} // idle memory is in no holding
	return ladder.Climb()
}

// FreeMemory returns the least that is free on any device that the process uses. A device that is busy sets no bound.
func FreeMemory() int64 {
	free := int64(math.MaxInt64)
	d := opened.Load()
	d.Source.EachDevice(func(ctx cuda.Context, ordinal int, _ []uintptr) {
		if counters := d.Meter.Read(ctx, ordinal, nil, cuda.DeviceMemory); counters.Err == nil {
			free = min(free, counters.Free())
		}
	})
	return free
}
