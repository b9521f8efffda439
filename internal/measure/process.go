package measure

import (
	"cmp"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/device"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/meter"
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

// DeviceState is one device's counters. Those that are not known are 0.
type DeviceState struct {
	meter.Pools
	Name                 string
	Used, Total, Process int64
}

// TakeSnapshot waits for the device and reads everything. It reclaims nothing.
func TakeSnapshot() (*Snapshot, error) {
	defer KeepThread()()
	d, err := Device()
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

func newLadder(d *device.Device, scope *ledger.Scope, hooks []func()) reclaim.Ladder {
	return reclaim.Ladder{
		Wait:       d.Source.Wait,
		Hooks:      hooks,
		Trim:       func() { d.Source.EachDevice(d.Meter.Trim) }, // if the driver is busy, the memory just stays
		Goal:       reclaim.Goal{Left: func() (bool, uint64) { d.Source.CatchUp(); return true, d.Ledger.Frees() }, Enough: reclaim.ForOlderGarbage},
		Collecting: func() { d.Ledger.Collecting(scope) },
		Collected:  func(ran bool) { d.Source.CatchUp(); d.Ledger.Collected(scope, ran) },
	}
}

// ReclaimAll takes every step of reclaim for the whole process.
func ReclaimAll(hooks []func()) (r outcome.Reclaimed, err error) {
	defer KeepThread()()
	d, err := Device()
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
