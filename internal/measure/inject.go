package measure

import (
	"math"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/device"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/source"
)

// ProveInjection returns nil if an allocation can be made to fail. It tries that in
// each device's context, so without any it shows only that the source offers it.
func ProveInjection() error {
	d, err := Device()
	if err != nil {
		return err
	}
	if injector, can := d.Source.(source.Injector); can {
		return render.Unavailable(injector.ProveInjection())
	}
	return render.Unavailable(&doubt.Doubt{Cause: doubt.NoInjector, Because: d.Fallback})
}

// Inject makes the check's target allocation fail, until stop is called. ProveInjection must have succeeded.
func (c *Check) Inject(target source.Target) (stop func() outcome.Injection) {
	return c.device.Source.(source.Injector).Inject(c.scope, target)
}

// FreeMemory returns the least that is free on any device that the process uses.
func FreeMemory() int64 {
	free := int64(math.MaxInt64)
	if d, err := device.Open(); err == nil {
		d.Source.EachDevice(func(ctx cuda.Context, ordinal int, _ []uintptr) { // a device that is busy sets no bound
			if used, total, err := d.Meter.Memory(ctx, ordinal); err == nil {
				free = min(free, total-used)
			}
		})
	}
	return free
}
