// Package gauge is the source for a process that cannot be traced. It compares counters,
// which show growth and nothing else.
package gauge

import (
	"cmp"
	"sync"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
)

// Gauge implements source.Source. Its ledger holds only scopes, and the blocks of pools.
type Gauge struct {
	driver   *cuda.Driver
	ledger   *ledger.Ledger
	meter    *cuda.Meter
	fallback *doubt.Doubt
	slabs    slabs
	watches  sync.Map // from *ledger.Scope to *watch
}

// New returns a gauge. fallback is why there is no trace.
func New(driver *cuda.Driver, l *ledger.Ledger, m *cuda.Meter, fallback *doubt.Doubt) *Gauge {
	return &Gauge{driver: driver, ledger: l, meter: m, fallback: fallback}
}

// Wait does nothing: counters do not show captures, which a wait would break.
func (*Gauge) Wait() error { return nil }

// CatchUp implements source.Source.
func (*Gauge) CatchUp() {}

// Untraced implements source.Source.
func (*Gauge) Untraced(f func()) { f() }

// EachDevice implements source.Source.
func (g *Gauge) EachDevice(f func(ctx cuda.Context, device int, pools []uintptr)) *doubt.Doubt {
	seen := map[int]bool{}
	g.driver.Relaxed(func() {
		g.driver.EachFindable(func(ctx cuda.Context, device int) {
			if !seen[device] {
				seen[device] = true
				f(ctx, device, nil)
			}
		})
	})
	return nil
}

func (g *Gauge) read() (readings cuda.Readings, fault error) {
	readings = cuda.Readings{}
	g.EachDevice(func(ctx cuda.Context, device int, _ []uintptr) {
		reading, err := g.meter.Read(ctx, device)
		readings[device], fault = reading, cmp.Or(fault, g.driver.Fault(device, err))
	})
	for device := range g.driver.Devices {
		if _, found := readings[device]; !found && g.meter.Share(0, device) > 0 {
			readings[device] = cuda.Reading{Doubt: &doubt.Doubt{Cause: doubt.ContextUnfound, Device: device}}
		}
	}
	return readings, fault
}

// Holdings implements source.Source.
func (g *Gauge) Holdings() (outcome.Holdings, error) {
	readings, fault := g.read()
	h := outcome.Holdings{Live: g.ledger.Live(), Gauged: map[int]int64{}}
	if len(readings) == 0 {
		h.Doubt = doubt.Of(doubt.NoContext)
	}
	for device, r := range readings {
		h.Gauged[device], h.Doubt = r.Held, cmp.Or(h.Doubt, r.Doubt)
	}
	if slabs := g.readSlabs(); len(readings) == 1 {
		for device := range readings {
			h.Gauged[device] -= slabs.large
		}
	}
	return h, fault
}

// Taken implements source.Source.
func (g *Gauge) Taken() (bytes int64, why *doubt.Doubt) {
	readings, _ := g.read() // a fault is its reading's doubt too
	for _, r := range readings {
		bytes, why = bytes+r.Held+r.Idle, cmp.Or(why, r.Doubt)
	}
	return bytes, why
}
