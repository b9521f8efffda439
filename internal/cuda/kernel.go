package cuda

import (
	"bytes"
	"fmt"
)

// LoadPTX compiles PTX into a module of ctx. Its error carries the compiler's log.
func (d *Driver) LoadPTX(ctx Context, ptx string) (module uintptr, err error) {
	var pins Pins
	defer pins.Release()
	log := make([]byte, 16<<10)
	options := []uint32{JITErrorLog, JITErrorLogSize}
	values := []uintptr{PinSlice(&pins, log), uintptr(len(log))}
	module, err = d.Get(ctx, "cuModuleLoadDataEx", Out, pins.String(ptx),
		uintptr(len(options)), PinSlice(&pins, options), PinSlice(&pins, values))
	log, _, _ = bytes.Cut(log, []byte{0})
	if err != nil && len(log) > 0 {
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
