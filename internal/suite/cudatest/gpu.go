// Package cudatest is for gpumem's own tests: it gives them the raw driver of
// whichever device there is, and reruns them in a child process.
package cudatest

import (
	_ "embed"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/simcuda"
)

// Kernels is PTX with the entries nothing, add, deep, tiled and fault.
//
//go:embed kernels.ptx
var Kernels string

// GPU calls the driver in device 0's primary context.
type GPU struct {
	*check.Device
	Context cuda.Context
	t       testing.TB
	pins    cuda.Pins
}

var primary = sync.OnceValues(func() (ctx cuda.Context, err error) {
	d, _ := check.OpenDevice() // which Open has checked
	d.Source.Untraced(func() { ctx, err = d.Driver.Get(0, "cuDevicePrimaryCtxRetain", cuda.Out, 0) })
	return ctx, err
})

// Open returns the device, or ends the test.
func Open(t testing.TB) *GPU {
	t.Helper()
	g := OpenBare(t)
	var err error
	g.Context, err = primary()
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// OpenBare is Open without a context.
func OpenBare(t testing.TB) *GPU {
	t.Helper()
	d, err := check.OpenDevice()
	if err != nil {
		check.Stop(t, err)
	}
	g := &GPU{Device: d, t: t}
	t.Cleanup(g.pins.Release)
	return g
}

// DriverBeforeTracing starts the driver as a program would that has not yet used gpumem.
func DriverBeforeTracing(t testing.TB) *cuda.Driver {
	t.Helper()
	library, err := cuda.FromLookup(simcuda.Lookup()), error(nil)
	if !strings.EqualFold(strings.TrimSpace(os.Getenv("GPUMEM_DEVICE")), "sim") {
		library, err = cuda.Open("libcuda.so.1")
	}
	if err != nil {
		t.Fatal(err)
	}
	driver, err := cuda.Init(library)
	if err != nil {
		t.Fatal(err)
	}
	return driver
}

// OnlySimulated is Open for what must not or cannot run on a shared GPU.
func OnlySimulated(t testing.TB) *GPU {
	t.Helper()
	g := Open(t)
	if !g.Simulated {
		t.Skip("runs on the simulator only")
	}
	return g
}

// OnlyReal is Open for what cannot be simulated.
func OnlyReal(t testing.TB) *GPU {
	t.Helper()
	g := Open(t)
	if g.Simulated {
		t.Skip("needs a GPU")
	}
	return g
}

// In returns a GPU that calls in another context, or for 0 in the thread's own.
func (g *GPU) In(ctx cuda.Context) *GPU {
	other := &GPU{Device: g.Device, Context: ctx, t: g.t}
	g.t.Cleanup(other.pins.Release)
	return other
}

// Try calls a driver function, and returns what it wrote to cuda.Out.
func (g *GPU) Try(name string, args ...uintptr) (uintptr, error) {
	return g.Driver.Get(g.Context, name, args...)
}

// Call is Try for a call that must succeed. It is safe on any goroutine.
func (g *GPU) Call(name string, args ...uintptr) uintptr {
	out, err := g.Try(name, args...)
	if err != nil {
		g.t.Helper()
		g.t.Error(err)
	}
	return out
}

// Make is Call for a function whose first argument receives a new handle.
func (g *GPU) Make(name string, args ...uintptr) uintptr {
	var all [12]uintptr
	all[0] = cuda.Out
	return g.Call(name, all[:1+copy(all[1:], args)]...)
}

// Alloc allocates device memory.
func (g *GPU) Alloc(bytes uintptr) uintptr { return g.Make("cuMemAlloc_v2", bytes) }

// Free frees device memory.
func (g *GPU) Free(address uintptr) { g.Call("cuMemFree_v2", address) }

// Stream returns a stream that lasts until the test's end.
func (g *GPU) Stream() uintptr {
	stream := g.Make("cuStreamCreate", cuda.StreamNonBlocking)
	g.t.Cleanup(func() { g.Call("cuStreamDestroy_v2", stream) })
	return stream
}

// Buffer returns device memory that lasts until the test's end.
func (g *GPU) Buffer(bytes uintptr) uintptr {
	address := g.Alloc(bytes)
	g.t.Cleanup(func() { g.Free(address) })
	return address
}

// NewContext creates a context without leaving it current.
func (g *GPU) NewContext(device uintptr) cuda.Context {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	bare := g.In(0)
	ctx := bare.Make("cuCtxCreate_v2", 0, device)
	bare.Make("cuCtxPopCurrent_v2")
	return ctx
}

// Capture returns the graph of what f submits to a stream.
func (g *GPU) Capture(stream uintptr, f func()) (graph uintptr) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	g.Call("cuStreamBeginCapture_v2", stream, 0)
	f()
	return g.Call("cuStreamEndCapture", stream, cuda.Out)
}

// Kernel loads PTX until the test's end, and returns one of its entries.
func (g *GPU) Kernel(ptx, name string) uintptr {
	module := g.Make("cuModuleLoadData", g.String(ptx))
	g.t.Cleanup(func() { _, _ = g.Try("cuModuleUnload", module) }) // it fails after a kernel's fault
	return g.Make("cuModuleGetFunction", module, g.String(name))
}

// Launch starts a kernel whose parameters are all 64 bits wide.
func (g *GPU) Launch(kernel, stream uintptr, blocks, threads uint32, args ...uintptr) {
	var packed []byte
	for _, arg := range args {
		packed = append(packed, cuda.BytesOf(arg)...)
	}
	config := cuda.LaunchConfig{Grid: [3]uint32{blocks, 1, 1}, Block: [3]uint32{threads, 1, 1}, Stream: stream}
	if err := g.Driver.Launch(g.Context, kernel, config, packed); err != nil {
		g.t.Helper()
		g.t.Error(err)
	}
}

// String returns the address of a C string that lasts until the test's end.
// Like Ref, it is for one goroutine at a time.
func (g *GPU) String(s string) uintptr { return g.pins.String(s) }

// Ref returns the address of a value, which stays in place until the test's end.
func Ref[T any](g *GPU, value *T) uintptr { return cuda.Pin(&g.pins, value) }
