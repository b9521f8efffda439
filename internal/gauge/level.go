package gauge

import (
	"cmp"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
)

// The counters that can stand for this process's memory, as a report names them.
const (
	processFigure = "NVML's figure for this process"
	freeMemory    = "the driver's free memory"
)

// level is this process's memory on one device.
type level struct {
	context cuda.Context
	counter string
	held    int64 // less the kernel stack and what pools and graphs hold idle
	idle    int64
	graphs  int64        // the part of held that is graph memory, live or just not trimmed
	doubt   *doubt.Doubt // why no counter can be trusted
}

// levels holds a level for each device that has a context.
type levels map[int]level

// levelParts is what levelOf needs.
const levelParts = cuda.Proof | cuda.DeviceMemory | cuda.Users | cuda.Pools | cuda.KernelStack

// levelOf chooses the counter that no other process can move.
func levelOf(ctx cuda.Context, c cuda.Counters) level {
	l := level{context: ctx, idle: c.Idle(), graphs: c.GraphUsed}
	var bytes int64
	switch {
	case c.Err != nil:
		return level{doubt: doubt.If(doubt.Failed, c.Err)}
	case c.Unlisted != nil:
		return level{doubt: doubt.If(doubt.NotListed, c.Unlisted)}
	case c.Proven && c.Own > 0:
		l.counter, bytes = processFigure, c.Own
	case c.Alone:
		l.counter, bytes = freeMemory, c.Used
	default:
		return level{doubt: doubt.Of(doubt.SharedDevice)}
	}
	l.held = bytes - l.idle - c.Stack
	return l
}

// readLevels reads every device that the process uses. fault is a context's error, which is its level's doubt too.
func (g *Gauge) readLevels() (all levels, fault error) {
	all = levels{}
	g.EachDevice(func(ctx cuda.Context, device int, _ []uintptr) {
		counters := g.meter.Read(ctx, device, nil, levelParts)
		all[device] = levelOf(ctx, counters)
		fault = cmp.Or(fault, g.driver.Fault(device, counters.Err))
	})
	for device := range g.driver.Devices {
		if _, found := all[device]; found {
			continue
		}
		// Another thread may have a context there, which the driver will not name.
		if g.meter.Read(0, device, nil, cuda.Users).Own > 0 {
			all[device] = level{doubt: &doubt.Doubt{Cause: doubt.ContextUnfound, Device: device}}
		}
	}
	return all, fault
}

// since returns by how much each device's memory has grown, or why that cannot be told.
func (after levels) since(before levels) (map[int]int64, *doubt.Doubt) {
	for device := range before {
		if _, ok := after[device]; !ok {
			return nil, &doubt.Doubt{Cause: doubt.ContextGone, Device: device}
		}
	}
	byDevice := map[int]int64{}
	for device, now := range after {
		then, existed := before[device]
		grown := now.held - then.held
		switch {
		case !existed:
			return nil, &doubt.Doubt{Cause: doubt.ContextNew, Device: device}
		case then.doubt != nil || now.doubt != nil:
			return nil, cmp.Or(then.doubt, now.doubt)
		case then.counter != now.counter || then.context != now.context:
			return nil, &doubt.Doubt{Cause: doubt.ContextChanged, Device: device}
		case grown > 0 && grown <= now.graphs-then.graphs:
			return nil, &doubt.Doubt{Cause: doubt.GraphGrew, Device: device}
		}
		byDevice[device] = grown
	}
	return byDevice, nil
}
