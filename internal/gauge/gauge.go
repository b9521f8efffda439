// Package gauge is the source for a process that cannot be traced. It compares counters,
// which show growth and nothing else: not its lines, not whose it is, and nothing smaller than a step.
//
// A level is the process's memory on one device, by a counter that no other process can move. A watch compares the
// levels at a scope's two ends, and takes off what is no leak of the scope's: the slabs of pools, and what the scopes
// inside it have dealt with. Whatever else could hide a leak in that difference is a doubt.
package gauge

import (
	"cmp"
	"sync"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
)

// Gauge implements outcome.Source. Its ledger holds only scopes, and the blocks of pools.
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

// CatchUp implements outcome.Source.
func (*Gauge) CatchUp() {}

// Untraced implements outcome.Source.
func (*Gauge) Untraced(f func()) { f() }

// EachDevice implements outcome.Source.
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

// Holdings implements outcome.Source.
func (g *Gauge) Holdings() (outcome.Holdings, error) {
	now, fault := g.readLevels()
	h := outcome.Holdings{Live: g.ledger.Live(), Gauged: map[int]int64{}}
	if len(now) == 0 {
		h.Doubt = doubt.Of(doubt.NoContext)
	}
	slabs := g.readSlabs()
	for device, l := range now {
		h.Gauged[device] = l.held
		h.Doubt = cmp.Or(h.Doubt, l.doubt)
		if len(now) == 1 { // of several devices, we do not know which has the slabs
			h.Gauged[device] -= slabs.large
		}
	}
	return h, fault
}

// Taken implements outcome.Source.
func (g *Gauge) Taken() (bytes int64, why *doubt.Doubt) {
	now, _ := g.readLevels() // a fault comes as a doubt
	for _, l := range now {
		bytes += l.held + l.idle
		why = cmp.Or(why, l.doubt)
	}
	return bytes, why
}
