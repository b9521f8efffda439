package cuda

import (
	"cmp"

	"github.com/gpumem/gpumem/internal/doubt"
)

// The counters that can stand for this process's memory.
const (
	ProcessFigure = "NVML's figure for this process"
	FreeMemory    = "the driver's free memory"
)

// Reading is this process's memory on one device.
type Reading struct {
	Context Context
	Source  string
	Held    int64 // less the kernel stack and what pools and graphs hold idle
	Idle    int64
	Graphs  int64        // the part of Held that is graph memory, live or just not trimmed
	Doubt   *doubt.Doubt // why no counter can be trusted
}

// Read reads the best counter for a device. Its error is the context's, such as a kernel's fault.
func (m *Meter) Read(ctx Context, device int) (Reading, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := Reading{Context: ctx, Source: ProcessFigure}
	proven := m.prove(ctx, device)
	used, _, err := m.Memory(ctx, device)
	if err != nil {
		return Reading{Doubt: doubt.If(doubt.Failed, err)}, err
	}
	figure, alone, unlisted := m.share(device)
	switch {
	case unlisted != nil:
		return Reading{Doubt: doubt.If(doubt.NotListed, unlisted)}, nil
	case proven && figure > 0:
	case alone:
		r.Source, figure = FreeMemory, used
	default:
		return Reading{Doubt: doubt.Of(doubt.SharedDevice)}, nil
	}
	pools := m.Pools(ctx, device, nil)
	stack, _ := m.driver.Get(ctx, "cuCtxGetLimit", Out, LimitStack)
	r.Idle, r.Graphs = pools.Idle(), pools.GraphUsed
	r.Held = figure - r.Idle - m.StackBytes(device, int64(stack))
	return r, nil
}

// prove reports whether NVML's figure has been seen to move with an allocation of ours.
func (m *Meter) prove(ctx Context, device int) bool {
	if m.proven[device] {
		return true
	}
	before, _, _ := m.share(device)
	if before == 0 {
		return false
	}
	const trial = 2 * Resolution
	address, err := m.driver.Get(ctx, "cuMemAlloc_v2", Out, trial)
	if err != nil {
		return false
	}
	during, _, _ := m.share(device)
	err = m.driver.Call(ctx, "cuMemFree_v2", address)
	after, _, _ := m.share(device)
	m.proven[device] = err == nil && during-before == trial && after == before
	return m.proven[device]
}

// Readings holds a Reading for each device that has a context.
type Readings map[int]Reading

// Growth returns by how much each device's memory grew, or why that cannot be told.
func Growth(before, after Readings) (map[int]int64, *doubt.Doubt) {
	growth := map[int]int64{}
	for device := range before {
		if _, ok := after[device]; !ok {
			return nil, &doubt.Doubt{Cause: doubt.ContextGone, Device: device}
		}
	}
	for device, now := range after {
		then, ok := before[device]
		switch grown := now.Held - then.Held; {
		case !ok:
			return nil, &doubt.Doubt{Cause: doubt.ContextNew, Device: device}
		case cmp.Or(then.Doubt, now.Doubt) != nil:
			return nil, cmp.Or(then.Doubt, now.Doubt)
		case then.Source != now.Source || then.Context != now.Context:
			return nil, &doubt.Doubt{Cause: doubt.ContextChanged, Device: device}
		case grown > 0 && grown <= now.Graphs-then.Graphs:
			return nil, &doubt.Doubt{Cause: doubt.GraphGrew, Device: device}
		default:
			growth[device] = grown
		}
	}
	return growth, nil
}
