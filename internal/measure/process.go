package measure

import (
	"cmp"
	"fmt"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/device"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/meter"
	"github.com/gpumem/gpumem/internal/reclaim"
	"github.com/gpumem/gpumem/internal/verdict"
)

// Survey is the state of the whole process.
type Survey struct {
	Simulated bool
	Traced    bool
	Unsure    error // why it says nothing of what the process holds
	Devices   []DeviceState
	Live      []ledger.Holding
}

// DeviceState is one device's counters. Those that are not known are 0.
type DeviceState struct {
	meter.Pools
	Name                 string
	Used, Total, Process int64
	Held                 int64 // in gauge mode
}

// TakeSurvey waits for the device and reads everything. It reclaims nothing.
func TakeSurvey() (*Survey, error) {
	d, err := Device()
	if err != nil {
		return nil, err
	}
	if _, fault := d.Wait(d.Contexts()); fault != nil {
		return nil, fault
	}
	s := &Survey{Simulated: d.Simulated, Traced: d.Tracer != nil, Devices: make([]DeviceState, d.Driver.Devices)}
	if s.Traced {
		s.Unsure, s.Live = d.Unobserved(), d.Ledger.Live()
	} else {
		readings, fault := d.Read()
		if fault != nil {
			return nil, fault
		}
		if len(readings) == 0 {
			s.Unsure = device.ErrNoContext
		}
		for ordinal, r := range readings {
			s.Devices[ordinal].Held, s.Unsure = r.Held, cmp.Or(s.Unsure, r.Unsure)
		}
	}
	err = d.VisitDevices(func(ctx cuda.Context, ordinal int, custom []uintptr) {
		state := &s.Devices[ordinal]
		state.Pools, state.Process = d.Meter.Pools(ctx, ordinal, custom), d.Meter.Share(ctx, ordinal)
		state.Used, state.Total, _ = d.Meter.Memory(ctx, ordinal)
	})
	for ordinal := range s.Devices {
		state := &s.Devices[ordinal]
		if state.Name = d.Driver.Name(ordinal); state.Total == 0 {
			state.Used, state.Total, _ = d.Meter.Memory(0, ordinal)
		}
	}
	return s, err
}

// Step is what one step of the reclaim ladder gave back.
type Step struct {
	Name  string
	Bytes int64
}

// Reclaimed is the account of a whole climb of the ladder.
type Reclaimed struct {
	Steps []Step
	Notes []string
}

// ReclaimAll climbs the whole ladder for the process.
func ReclaimAll(hooks []func()) (r Reclaimed, err error) {
	d, err := Device()
	if err != nil {
		return r, err
	}
	scope := d.Ledger.ScopeOf(whoAmI())
	last, unsure := held(d)
	ladder := reclaim.Ladder{
		Wait: func() error {
			_, fault := d.Wait(d.Contexts())
			return fault
		},
		Hooks:      hooks,
		Trim:       d.Trim,
		Left:       func() (bool, uint64) { return true, d.Ledger.Frees() },
		Collecting: func(on bool) { d.Ledger.Collecting(scope, on) },
		Done: func(name string) {
			now, err := held(d)
			r.Steps, last, unsure = append(r.Steps, Step{name, max(last-now, 0)}), now, cmp.Or(unsure, err)
		},
	}
	warning, err := ladder.Climb()
	if err == nil && unsure != nil {
		err = fmt.Errorf("%w what was given back: %w", device.ErrUnavailable, unsure)
	}
	if warning != "" {
		r.Notes = append(r.Notes, warning)
	}
	if d.Simulated {
		r.Notes = append(r.Notes, verdict.SimulatedNote)
	}
	return r, err
}

// held returns what the process has taken from the driver, idle pool memory included.
func held(d *device.Device) (bytes int64, unsure error) {
	if d.Tracer == nil {
		readings, _ := d.Read() // a fault makes its reading unsure
		for _, r := range readings {
			bytes, unsure = bytes+r.Held+r.Idle, cmp.Or(unsure, r.Unsure)
		}
		return bytes, unsure
	}
	bytes = d.Ledger.Direct(ledger.Host)
	busy := d.VisitDevices(func(ctx cuda.Context, ordinal int, custom []uintptr) {
		pools := d.Meter.Pools(ctx, ordinal, custom)
		bytes += pools.Reserved + pools.GraphReserved + d.Ledger.Direct(ordinal)
	})
	return bytes, cmp.Or(busy, d.Tracer.Healthy())
}
