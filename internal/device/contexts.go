package device

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/meter"
)

// eachFindable visits the contexts that the driver will name without a trace:
// the primary ones that are active, and the thread's current one. It creates none.
func (d *Device) eachFindable(visit func(ctx cuda.Context, device int)) {
	current, _ := d.Driver.Get(0, "cuCtxGetCurrent", cuda.Out)
	for device := range d.Driver.Devices {
		state, err := d.Driver.GetAll(0, "cuDevicePrimaryCtxGetState", uintptr(device), cuda.Out, cuda.Out)
		if err != nil || state[1] == 0 {
			continue
		}
		if ctx, err := d.Driver.Get(0, "cuDevicePrimaryCtxRetain", cuda.Out, uintptr(device)); err == nil {
			visit(ctx, device)
			_ = d.Driver.Call(0, "cuDevicePrimaryCtxRelease_v2", uintptr(device)) // undoes a call that succeeded
			if ctx == current {
				current = 0
			}
		}
	}
	if current != 0 {
		if device, err := d.Driver.Get(0, "cuCtxGetDevice", cuda.Out); err == nil {
			visit(current, int(device))
		}
	}
}

// Contexts returns the live contexts that the trace knows. In gauge mode it knows none.
func (d *Device) Contexts() []cuda.Context {
	if d.Tracer == nil {
		return nil
	}
	return d.Tracer.Contexts()
}

// Visit calls f for each of the contexts that still lives, or in gauge mode for each
// that can be found. f's driver calls are not traced, and queries harm no capture.
func (d *Device) Visit(contexts []cuda.Context, f func(ctx cuda.Context, device int)) (err error) {
	if d.Tracer == nil {
		d.Driver.Relaxed(func() { d.eachFindable(f) })
		return nil
	}
	for _, ctx := range contexts {
		err = cmp.Or(err, d.Tracer.Guarded(func() {
			switch device, live := d.Tracer.DeviceOf(ctx); {
			case live && d.Tracer.Capturing():
				d.Driver.Relaxed(func() { f(ctx, device) })
			case live:
				f(ctx, device)
			}
		}))
	}
	return err
}

// VisitDevices is Visit for one context of each device that has any, with the pools that the program made on it.
func (d *Device) VisitDevices(f func(ctx cuda.Context, device int, pools []uintptr)) error {
	seen := map[int]bool{}
	return d.Visit(d.Contexts(), func(ctx cuda.Context, device int) {
		if seen[device] {
			return
		}
		seen[device] = true
		var pools []uintptr
		if d.Tracer != nil {
			pools = d.Tracer.Pools(device)
		}
		f(ctx, device, pools)
	})
}

// ErrCapturing is the reason for leaving the device alone.
var ErrCapturing = errors.New("a stream capture is open, and waiting for the device would break it")

// Wait waits for the contexts' work. skipped says why it did not wait for all; fault is
// a CUDA error. Gauge mode cannot see captures, which a wait would break, so it never waits.
func (d *Device) Wait(contexts []cuda.Context) (skipped, fault error) {
	if d.Tracer == nil {
		return nil, nil
	}
	busy := d.Visit(contexts, func(ctx cuda.Context, device int) {
		if d.Tracer.Capturing() {
			skipped = ErrCapturing
			return
		}
		err := d.Driver.Call(ctx, "cuCtxSynchronize")
		if code := cuda.Code(err); err != nil && code != cuda.ContextDestroyed && code != cuda.InvalidContext {
			fault = cmp.Or(fault, d.fault(device, err))
		}
	})
	return cmp.Or(skipped, busy), fault
}

func (d *Device) fault(device int, err error) error {
	return fmt.Errorf("device %d (%s) reported an error: %w", device, d.Driver.Name(device), err)
}

// Trim gives back what pools and graphs hold idle.
func (d *Device) Trim() { _ = d.VisitDevices(d.Meter.Trim) } // if the driver is busy, the memory just stays

// Read takes gauge mode's readings.
func (d *Device) Read() (readings meter.Readings, fault error) {
	readings = meter.Readings{}
	_ = d.VisitDevices(func(ctx cuda.Context, device int, _ []uintptr) { // fails only with a tracer
		var err error
		if readings[device], err = d.Meter.Read(ctx, device); err != nil {
			fault = cmp.Or(fault, d.fault(device, err))
		}
	})
	for device := range d.Driver.Devices {
		if _, found := readings[device]; !found && d.Meter.Share(0, device) > 0 {
			readings[device] = meter.Reading{Unsure: fmt.Errorf("this process uses device %d in a context that counters cannot find, such as another thread's own", device)}
		}
	}
	return readings, fault
}

// Unobserved returns why the trace says nothing about the program, or nil.
func (d *Device) Unobserved() error {
	if err := d.Tracer.Healthy(); err != nil {
		return fmt.Errorf("%w, so allocations may have gone unseen; stop whatever else uses CUPTI in this process, or set GPUMEM_CUPTI=off", err)
	}
	if !d.Tracer.UsedContext() {
		return ErrNoContext
	}
	return nil
}

// ErrNoContext means that there was nothing to observe.
var ErrNoContext = errors.New("this process has used no CUDA context, so the code may have fallen back on the CPU or used a child process; make it use the GPU in this process")

// Untraced runs f, whose driver calls are nobody's entries.
func (d *Device) Untraced(f func()) {
	if d.Tracer == nil {
		f()
		return
	}
	d.Tracer.Untraced(f)
}
