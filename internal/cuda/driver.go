package cuda

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"runtime"
)

// Context is a driver context. In a call, 0 leaves the thread's current context in force.
type Context = uintptr

// Driver is a CUDA driver whose cuInit succeeded.
type Driver struct {
	*Library
	Version  int // 1000 * major + 10 * minor
	Devices  int
	switcher switcher
}

// Init starts the driver in a library.
func Init(l *Library) (*Driver, error) {
	d := &Driver{Library: l, switcher: switcher{
		current: l.Symbol("cuCtxGetCurrent"), push: l.Symbol("cuCtxPushCurrent_v2"),
		pop: l.Symbol("cuCtxPopCurrent_v2"), captureMode: l.Symbol("cuThreadExchangeStreamCaptureMode"),
	}}
	if s := d.switcher; s.current == 0 || s.push == 0 || s.pop == 0 {
		return nil, errors.New("the library lacks the CUDA driver's context functions")
	}
	if err := d.Call(0, "cuInit", 0); err != nil {
		return nil, err
	}
	version, err := d.Get(0, "cuDriverGetVersion", Out)
	if err != nil {
		return nil, err
	}
	devices, err := d.Get(0, "cuDeviceGetCount", Out)
	if err != nil {
		return nil, err
	}
	if devices == 0 {
		return nil, errors.New("the driver lists no device")
	}
	d.Version, d.Devices = int(version), int(devices)
	return d, nil
}

// Call calls a driver function on the caller's thread, with ctx current for just that call.
func (d *Driver) Call(ctx Context, name string, args ...uintptr) error {
	_, err := d.call(ctx, name, args)
	return err
}

// Get is Call for a function with one Out argument.
func (d *Driver) Get(ctx Context, name string, args ...uintptr) (uintptr, error) {
	out, err := d.call(ctx, name, args)
	return out[0], err
}

// GetAll is Call for a function with several Out arguments, or a small struct as its only one.
func (d *Driver) GetAll(ctx Context, name string, args ...uintptr) (Reply, error) {
	return d.call(ctx, name, args)
}

// OnHelper is GetAll on a helper thread, for use inside a CUPTI callback. The
// function must not be traced. Its error code, 0 for success, comes back bare.
func (d *Driver) OnHelper(ctx Context, name string, args ...uintptr) (out Reply, code int) {
	function := d.Symbol(name)
	if function == 0 {
		return out, NotSupported
	}
	result, out, late := invoke(&request{function, ctx, &d.switcher, args}, true)
	if late {
		return out, NotSupported
	}
	return out, int(int32(result))
}

func (d *Driver) call(ctx Context, name string, args []uintptr) (Reply, error) {
	function := d.Symbol(name)
	if function == 0 {
		return Reply{}, &Error{Function: name, Code: NotSupported, Text: "this driver lacks the function"}
	}
	result, out, _ := invoke(&request{function, ctx, &d.switcher, args}, false)
	if code := int(int32(result)); code != 0 {
		return out, &Error{Function: name, Code: code, Text: d.ErrorName(code)}
	}
	return out, nil
}

// ErrorName returns the name of a driver result, such as CUDA_ERROR_OUT_OF_MEMORY.
func (d *Driver) ErrorName(code int) string { return d.nameOf("cuGetErrorName", code) }

// Do runs f on one thread with ctx current, and then restores the thread's context.
func (d *Driver) Do(ctx Context, f func() error) (err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := d.Call(0, "cuCtxPushCurrent_v2", ctx); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, d.Call(0, "cuCtxPopCurrent_v2", Out)) }()
	return f()
}

// Relaxed runs f on one thread, in the capture mode in which our queries leave
// other threads' stream captures intact.
func (d *Driver) Relaxed(f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var pins Pins
	defer pins.Release()
	mode := int32(CaptureRelaxed)
	at := Pin(&pins, &mode)
	if d.Call(0, "cuThreadExchangeStreamCaptureMode", at) == nil {
		defer func() { _ = d.Call(0, "cuThreadExchangeStreamCaptureMode", at) }() // undoes a call that succeeded
	}
	f()
}

// Name returns a device's name.
func (d *Driver) Name(device int) string {
	var pins Pins
	defer pins.Release()
	name := make([]byte, 256)
	if d.Call(0, "cuDeviceGetName", PinSlice(&pins, name), uintptr(len(name)), uintptr(device)) != nil {
		return "unknown"
	}
	name, _, _ = bytes.Cut(name, []byte{0})
	return string(name)
}

// LoadPTX compiles PTX into a module of ctx. Its error carries the compiler's log.
func (d *Driver) LoadPTX(ctx Context, ptx string) (module uintptr, err error) {
	var pins Pins
	defer pins.Release()
	log := make([]byte, 16<<10)
	options := []uint32{JITErrorLog, JITErrorLogSize}
	values := []uintptr{PinSlice(&pins, log), uintptr(len(log))}
	module, err = d.Get(ctx, "cuModuleLoadDataEx", Out, pins.String(ptx),
		uintptr(len(options)), PinSlice(&pins, options), PinSlice(&pins, values))
	if log, _, _ = bytes.Cut(log, []byte{0}); err != nil && len(log) > 0 {
		err = fmt.Errorf("%w\n%s", err, bytes.TrimSpace(log))
	}
	return module, err
}

// Launch starts a kernel whose arguments are packed as its parameter list lays them out.
func (d *Driver) Launch(ctx Context, function uintptr, c LaunchConfig, args []byte) error {
	var pins Pins
	defer pins.Release()
	var extra uintptr
	if size := uintptr(len(args)); size > 0 {
		extra = PinSlice(&pins, []uintptr{LaunchBuffer, PinSlice(&pins, args), LaunchBufferSize, Pin(&pins, &size), 0})
	}
	return d.Call(ctx, "cuLaunchKernel", function,
		uintptr(c.Grid[0]), uintptr(c.Grid[1]), uintptr(c.Grid[2]),
		uintptr(c.Block[0]), uintptr(c.Block[1]), uintptr(c.Block[2]),
		uintptr(c.Shared), c.Stream, 0, extra)
}

// EachFindable visits the contexts that the driver will name without a trace:
// the primary ones that are active, and the thread's current one. It creates none.
func (d *Driver) EachFindable(visit func(ctx Context, device int)) {
	current, _ := d.Get(0, "cuCtxGetCurrent", Out)
	for device := range d.Devices {
		state, err := d.GetAll(0, "cuDevicePrimaryCtxGetState", uintptr(device), Out, Out)
		if err != nil || state[1] == 0 {
			continue
		}
		if ctx, err := d.Get(0, "cuDevicePrimaryCtxRetain", Out, uintptr(device)); err == nil {
			visit(ctx, device)
			_ = d.Call(0, "cuDevicePrimaryCtxRelease_v2", uintptr(device)) // undoes a call that succeeded
			if ctx == current {
				current = 0
			}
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
	return fmt.Errorf("device %d (%s) reported an error: %w", device, d.Name(device), err)
}

// UUID returns a device's, as NVML spells it after its prefix.
func (d *Driver) UUID(device int) string {
	reply, err := d.GetAll(0, "cuDeviceGetUuid_v2", Out, uintptr(device))
	if err != nil {
		reply, _ = d.GetAll(0, "cuDeviceGetUuid", Out, uintptr(device))
	}
	id := *At[[16]byte](&reply)
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}
