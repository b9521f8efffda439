package trace

import (
	"slices"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
)

// This file follows the process's memory as NVML sees it, which has what no driver call accounts for.

// ownMemory is this process's memory on each device that it uses. It is nil if one has no figure for the process.
type ownMemory map[int]int64

func (m ownMemory) riseSince(base ownMemory) (bytes int64) {
	for device, own := range m {
		bytes += own - base[device]
	}
	return bytes
}

// readOwnMemory may run in a callback.
func (t *Tracer) readOwnMemory() ownMemory {
	own := ownMemory{}
	for ctx, c := range t.knownContexts() {
		if _, seen := own[c.device]; seen || c.ended {
			continue
		}
		own[c.device] = t.meter.Read(ctx, c.device, nil, cuda.OwnMemory|cuda.ViaHelper).Own
		if own[c.device] == 0 {
			return nil
		}
	}
	return own
}

// recentOwnMemory is quicker than readOwnMemory, and good enough for the notes of a check that has no MaxFootprint.
func (t *Tracer) recentOwnMemory() ownMemory {
	own := ownMemory{}
	known := true
	busy := t.EachDevice(func(ctx cuda.Context, device int, _ []uintptr) {
		own[device] = t.meter.Read(ctx, device, nil, cuda.RecentOwnMemory).Own
		known = known && own[device] != 0
	})
	if busy != nil || !known {
		return nil
	}
	return own
}

// findProcessGrowth fills in how the process's memory has changed since the first measured run began.
func (w *scopeWatch) findProcessGrowth(o *outcome.Outcome, end *audit) {
	mayLeak := func(h ledger.Holding) bool { return !h.Use.IsOverhead() }
	mayBeShown := w.footprint != nil || slices.ContainsFunc(o.Alive, mayLeak) || o.Warmed || o.Runs > 1
	if w.base == nil || !mayBeShown {
		return // which spares a plain check that passes the slow call of NVML
	}
	now := w.readOwnMemory()
	if now == nil {
		return
	}
	growth := &outcome.ProcessGrowth{Grown: now.riseSince(w.base), AfterRuns: w.afterRuns}
	o.ProcessGrowth = growth
	for device := range now {
		if _, had := w.base[device]; !had {
			growth.Explained = growth.Grown // a first context dwarfs the rest, and its size is not always known
			return
		}
	}
	for device, atEnd := range end.devices {
		growth.Explained += atEnd.taken() - w.atFirstRun.devices[device].taken()
	}
}
