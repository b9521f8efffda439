package check

import (
	"cmp"
	"math"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/stack"
)

// Snapshot is the state of the whole process.
type Snapshot struct {
	outcome.Holdings
	Simulated bool
	Devices   []DeviceState
}

// DeviceState is one device's counters. Those that are not known are 0.
type DeviceState struct {
	cuda.Pools
	Name                 string
	Used, Total, Process int64
}

// TakeSnapshot waits for the device and reads everything. It reclaims nothing.
func TakeSnapshot() (*Snapshot, error) {
	defer KeepThread()()
	d, err := Ready()
	if err != nil {
		return nil, err
	}
	s := &Snapshot{Simulated: d.Simulated, Devices: make([]DeviceState, d.Driver.Devices)}
	if err = d.Source.Wait(); err == nil {
		s.Holdings, err = d.Source.Holdings()
	}
	s.Doubt = cmp.Or(s.Doubt, d.Source.EachDevice(func(ctx cuda.Context, ordinal int, custom []uintptr) {
		state := &s.Devices[ordinal]
		state.Pools, state.Process = d.Meter.Pools(ctx, ordinal, custom), d.Meter.Share(ctx, ordinal)
		state.Used, state.Total, _ = d.Meter.Memory(ctx, ordinal)
	}))
	for ordinal := range s.Devices {
		state := &s.Devices[ordinal]
		if state.Name = d.Driver.Name(ordinal); state.Total == 0 {
			state.Used, state.Total, _ = d.Meter.Memory(0, ordinal)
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
		var now int64
		var next *doubt.Doubt
		now, next = d.Source.Taken()
		r.Bytes[step], last, why = max(last-now, 0), now, cmp.Or(why, next)
	}
	ladder.Enough = func(int) bool { return false }
	r.Simulated = d.Simulated
	r.Pending, err = ladder.Climb()
	return r, cmp.Or(err, render.NotReclaimed(why))
}

// freeMemory returns the least that is free on any device that the process uses. A device that is busy sets no bound.
func freeMemory() int64 {
	free := int64(math.MaxInt64)
	d := opened.Load()
	d.Source.EachDevice(func(ctx cuda.Context, ordinal int, _ []uintptr) {
		if used, total, err := d.Meter.Memory(ctx, ordinal); err == nil {
			free = min(free, total-used)
		}
	})
	return free
}
