package cuda

import (
	"cmp"
	"errors"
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
	d.Version = int(version)
	d.Devices = int(devices)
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

// RunOnHelper calls a C function of our own on the helper thread, and reports whether that was done in time.
func (d *Driver) RunOnHelper(function uintptr) (inTime bool) {
	_, _, late := invoke(&request{function: function, switcher: &d.switcher}, true)
	return !late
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
	err := d.Call(0, "cuThreadExchangeStreamCaptureMode", at)
	if err == nil {
		defer func() { _ = d.Call(0, "cuThreadExchangeStreamCaptureMode", at) }() // undoes a call that succeeded
	}
	f()
}
