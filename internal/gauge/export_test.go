package gauge

import (
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
)

// The tests with a fake NVML are outside the package, because cudatest imports it.

const ProcessFigure, FreeMemory = processFigure, freeMemory

// GrowthIn compares the levels before and after f, and names the last device's counter. contexts go by device.
func GrowthIn(m *cuda.Meter, contexts []cuda.Context, f func()) (grown map[int]int64, counter string, _ *doubt.Doubt) {
	read := func() levels {
		all := levels{}
		for device, ctx := range contexts {
			all[device] = levelOf(ctx, m.Read(ctx, device, nil, levelParts))
		}
		return all
	}
	before := read()
	f()
	after := read()
	grown, why := after.since(before)
	return grown, after[len(contexts)-1].counter, why
}
