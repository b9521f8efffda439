package measure

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/device"
	"github.com/gpumem/gpumem/internal/trace"
)

// ProveInjection returns nil if an allocation can be made to fail. It tries that in
// each device's context, so without any it shows only that there is a tracer.
func ProveInjection() error {
	d, err := Device()
	if err != nil {
		return err
	}
	if d.Tracer == nil {
		return fmt.Errorf("%w: only the ledger can make an allocation fail: %w", device.ErrUnavailable, cmp.Or(d.Fallback, errors.New("unset GPUMEM_CUPTI=off")))
	}
	busy := d.VisitDevices(func(ctx cuda.Context, _ int, _ []uintptr) { err = cmp.Or(err, d.Tracer.ProveInjection(ctx)) })
	if err = cmp.Or(err, busy); err != nil {
		return fmt.Errorf("%w: this CUPTI does not let an allocation be made to fail (%w); point GPUMEM_CUPTI at another version", device.ErrUnavailable, err)
	}
	return nil
}

// Inject makes the scope's nth allocation fail, until stop is called. It needs the ledger.
func (s *Session) Inject(nth int) (stop func() trace.Injection) {
	return s.device.Tracer.Inject(s.scope, nth)
}

// FreeMemory returns the least that is free on any device that the process uses.
func FreeMemory() int64 {
	free := int64(math.MaxInt64)
	if d, err := device.Open(); err == nil {
		_ = d.VisitDevices(func(ctx cuda.Context, ordinal int, _ []uintptr) { // a device that is busy sets no bound
			if used, total, err := d.Meter.Memory(ctx, ordinal); err == nil {
				free = min(free, total-used)
			}
		})
	}
	return free
}
