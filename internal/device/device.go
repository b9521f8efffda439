// Package device reads the environment, picks the device, starts tracing,
// and decides whether what cannot be measured skips or fails.
package device

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/meter"
	"github.com/gpumem/gpumem/internal/simcuda"
	"github.com/gpumem/gpumem/internal/trace"
)

// ErrUnavailable marks the errors that skip a test, unless GPUMEM_DEVICE is gpu.
var ErrUnavailable = errors.New("could not measure")

const driverName = "libcuda.so.1"

// Device is the driver that this process uses, and our means of watching it.
type Device struct {
	Driver    *cuda.Driver
	Ledger    *ledger.Ledger
	Meter     *meter.Meter
	Simulated bool

	Tracer   *trace.Tracer // nil in gauge mode
	CUPTI    string        // the library that it uses
	Tried    []string      // each other place looked in, with what was wrong
	Fallback error         // why there is no tracer, unless that was asked for

	settings settings
}

var state struct {
	sync.Mutex
	device   *Device
	failures map[settings]error
	deadGPU  bool // the real driver is loaded only because PreferGPU tried it in vain
}

// Open returns the process's device, and starts tracing the first time.
func Open() (*Device, error) {
	s, err := readEnvironment()
	if err != nil {
		return nil, err
	}
	s.strict = false // it may change at any time
	state.Lock()
	defer state.Unlock()
	if state.device == nil && state.failures[s] == nil {
		if state.device, err = start(s); err != nil {
			state.failures = map[settings]error{s: err}
		}
	}
	switch d := state.device; {
	case d == nil:
		return nil, state.failures[s]
	case d.settings != s:
		return nil, errors.New("GPUMEM_DEVICE or GPUMEM_CUPTI changed after gpumem's first use; set them before it, outside the test binary or in TestMain")
	case d.Simulated:
		return d, checkNoRealDriver()
	default:
		return d, nil
	}
}

// OpenToMeasure is Open for a check, for which falling back on counters may be an error.
func OpenToMeasure() (*Device, error) {
	d, err := Open()
	if err == nil && d.Fallback != nil && strict() {
		return nil, fmt.Errorf("%w exactly: %w, or set GPUMEM_CUPTI=off to accept counters", ErrUnavailable, d.Fallback)
	}
	return d, err
}

// Stop ends a test that cannot go on: it skips or fails, as the error and the environment say.
func Stop(t testing.TB, err error) {
	t.Helper()
	if Fails(err) {
		t.Fatal(Explain(err))
	} else {
		t.Skip(Explain(err))
	}
}

// Fails reports whether an error fails a test, rather than skipping it.
func Fails(err error) bool { return !errors.Is(err, ErrUnavailable) || strict() }

// Explain words an error for a test's log.
func Explain(err error) string {
	if errors.Is(err, ErrUnavailable) && strict() {
		return fmt.Sprintf("gpumem: %v\n  (GPUMEM_DEVICE=gpu makes that a failure.)", err)
	}
	return fmt.Sprintf("gpumem: %v", err)
}

// PreferGPU chooses the simulator if GPUMEM_DEVICE is unset and there is no GPU.
// It is for gpumem's own tests and examples: a user's test never gets it unasked.
func PreferGPU() error {
	if s, err := readEnvironment(); err != nil || s.sim || s.strict || cuda.Supported() != nil {
		return err
	}
	if _, err := realDriver(); err == nil {
		return nil
	}
	state.Lock()
	defer state.Unlock()
	state.deadGPU = true
	return os.Setenv("GPUMEM_DEVICE", "sim")
}

func start(s settings) (d *Device, err error) {
	if s.cupti != "" && s.cupti != off {
		if _, err := os.Stat(s.cupti); err != nil {
			return nil, badCUPTI(s.cupti, errors.Unwrap(err))
		}
	}
	if err := cuda.Supported(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	d = &Device{Ledger: ledger.New(), Simulated: s.sim, settings: s}
	if s.sim {
		if d.Driver, err = simulatedDriver(); err != nil {
			return nil, err
		}
		d.Meter = meter.New(d.Driver, nil)
	} else {
		if d.Driver, err = realDriver(); err != nil {
			return nil, fmt.Errorf("%w: no GPU: %w; run on a machine with an NVIDIA GPU and its driver, or set GPUMEM_DEVICE=sim for the simulated device", ErrUnavailable, err)
		}
		d.Meter = meter.New(d.Driver, meter.NVML("libnvidia-ml.so.1"))
	}
	if s.cupti != off {
		if err := d.startTracing(); err != nil {
			return nil, err
		}
	}
	return d, nil
}

func realDriver() (*cuda.Driver, error) {
	library, err := cuda.Open(driverName)
	if err != nil {
		return nil, err
	}
	driver, err := cuda.Init(library)
	if err == nil && library.Symbol(simcuda.SharedLookup) != 0 {
		return nil, errors.New("the " + driverName + " on the library path is gpumem's simulator")
	}
	return driver, err
}

// simulatedDriver prefers a loaded simulator to the linked one, so that we watch the one that the program calls.
func simulatedDriver() (*cuda.Driver, error) {
	if err := checkNoRealDriver(); err != nil {
		return nil, err
	}
	lookup := simcuda.Lookup()
	if loaded := cuda.Loaded(driverName); loaded != nil && loaded.Symbol(simcuda.SharedLookup) != 0 {
		lookup = loaded.Symbol(simcuda.SharedLookup)
	}
	driver, err := cuda.Init(cuda.FromLookup(lookup))
	if err != nil {
		return nil, fmt.Errorf("%w: the simulated device does not start: %w", ErrUnavailable, err)
	}
	return driver, nil
}

// checkNoRealDriver fails if the program may be calling another driver than the simulator that we watch.
func checkNoRealDriver() error {
	loaded := cuda.Loaded(driverName)
	if loaded == nil || state.deadGPU {
		return nil
	}
	if loaded.Symbol(simcuda.SharedLookup) != 0 && (state.device == nil || loaded.Symbol("cuInit") == state.device.Driver.Symbol("cuInit")) {
		return nil
	}
	return errors.New("GPUMEM_DEVICE=sim, but this program has loaded a real " + driverName + ", whose allocations the simulator cannot see; unset GPUMEM_DEVICE")
}
