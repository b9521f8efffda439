package cuda

import (
	"bytes"
	"fmt"
)

// Name returns a device's name.
func (d *Driver) Name(device int) string {
	var pins Pins
	defer pins.Release()
	name := make([]byte, 256)
	err := d.Call(0, "cuDeviceGetName", PinSlice(&pins, name), uintptr(len(name)), uintptr(device))
	if err != nil {
		return "unknown"
	}
	name, _, _ = bytes.Cut(name, []byte{0})
	return string(name)
}

// EachFindable visits the contexts that the driver will name without a trace:
// the primary ones that are active, and the thread's current one. It creates none.
func (d *Driver) EachFindable(visit func(ctx Context, device int)) {
	current, _ := d.Get(0, "cuCtxGetCurrent", Out)
	for device := range d.Devices {
		state, err := d.GetAll(0, "cuDevicePrimaryCtxGetState", uintptr(device), Out, Out)
		active := err == nil && state[1] != 0
		if !active {
			continue
		}
		ctx, err := d.Get(0, "cuDevicePrimaryCtxRetain", Out, uintptr(device))
		if err != nil {
			continue
		}
		visit(ctx, device)
		_ = d.Call(0, "cuDevicePrimaryCtxRelease_v2", uintptr(device)) // undoes a call that succeeded
		if ctx == current {
			current = 0 // it has had its visit
		}
	}
	if current != 0 {
		if device, err := d.Get(0, "cuCtxGetDevice", Out); err == nil {
			visit(current, int(device))
		}
	}
}

// Fault names the device that a context's error came from. It returns nil for nil.
func (d *Driver) Fault(device int, err error) error {
	if err == nil {
		return nil
	}
	return DeviceFault{fmt.Errorf("device %d (%s) reported an error: %w", device, d.Name(device), err)}
}

// DeviceFault is an error that names its device.
type DeviceFault struct{ error }

func (f DeviceFault) Unwrap() error { return f.error }

// UUID returns a device's, as NVML spells it after its prefix.
func (d *Driver) UUID(device int) string {
	reply, err := d.GetAll(0, "cuDeviceGetUuid_v2", Out, uintptr(device))
	if err != nil {
		reply, _ = d.GetAll(0, "cuDeviceGetUuid", Out, uintptr(device))
	}
	id := *At[[16]byte](&reply)
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}
