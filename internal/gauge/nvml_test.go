//go:build linux && cgo

package gauge

import (
	"math"
	"os"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/simcuda"
)

const leak = 64 << 20

type listing func(ours uint64) ([]nvml.ProcessInfo, nvml.Return)

func users(ourPID int, figure func(uint64) uint64, others int) listing {
	return func(ours uint64) ([]nvml.ProcessInfo, nvml.Return) {
		list := []nvml.ProcessInfo{{Pid: uint32(ourPID), UsedGpuMemory: figure(ours)}}
		for i := range others {
			list = append(list, nvml.ProcessInfo{Pid: uint32(ourPID + 1 + i), UsedGpuMemory: 1 << 30})
		}
		return list, nvml.SUCCESS
	}
}

func always(bytes uint64) func(uint64) uint64 { return func(uint64) uint64 { return bytes } }
func truly(ours uint64) uint64                { return ours }

// mockNVML knows the simulator's devices by UUID, and lists them in the opposite order.
func mockNVML(meter *Meter, contexts []cuda.Context, list listing, prefix string) nvml.Interface {
	device := func(ordinal int) nvml.Device {
		return &mock.Device{
			GetComputeRunningProcessesFunc: func() ([]nvml.ProcessInfo, nvml.Return) {
				used, _, _ := meter.Memory(contexts[ordinal], ordinal)
				return list(uint64(used))
			},
			GetGraphicsRunningProcessesFunc: func() ([]nvml.ProcessInfo, nvml.Return) { return nil, nvml.ERROR_NOT_SUPPORTED },
		}
	}
	return &mock.Interface{
		InitFunc: func() nvml.Return { return nvml.SUCCESS },
		ExtensionsFunc: func() nvml.ExtendedInterface {
			return &mock.ExtendedInterface{LookupSymbolFunc: func(string) error { return nil }}
		},
		DeviceGetHandleByIndexFunc: func(index int) (nvml.Device, nvml.Return) { return device(1 - index), nvml.SUCCESS },
		DeviceGetHandleByUUIDFunc: func(uuid string) (nvml.Device, nvml.Return) {
			for ordinal, id := range []string{"a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0", "a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1"} {
				if uuid == prefix+id {
					return device(ordinal), nvml.SUCCESS
				}
			}
			return nil, nvml.ERROR_NOT_FOUND
		},
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestLeakIsMeasuredOrDoubtedButNeverMissed(t *testing.T) {
	driver := must(cuda.Init(cuda.FromLookup(simcuda.Lookup())))
	contexts := []cuda.Context{must(driver.Get(0, "cuDevicePrimaryCtxRetain", cuda.Out, 0)), must(driver.Get(0, "cuDevicePrimaryCtxRetain", cuda.Out, 1))}
	pid := os.Getpid()
	unsupported := func(uint64) ([]nvml.ProcessInfo, nvml.Return) { return nil, nvml.ERROR_NOT_SUPPORTED }
	for name, c := range map[string]struct {
		list                  listing
		prefix, source, doubt string
	}{
		"healthy and shared":       {users(pid, truly, 1), "GPU-", ProcessFigure, ""},
		"a MIG instance":           {users(pid, truly, 1), "MIG-", ProcessFigure, ""},
		"0 B, alone":               {users(pid, always(0), 0), "GPU-", FreeMemory, ""},
		"not available, alone":     {users(pid, always(math.MaxUint64), 0), "GPU-", FreeMemory, ""},
		"0 B, shared":              {users(pid, always(0), 1), "GPU-", "", "other processes use the device"},
		"not available, shared":    {users(pid, always(math.MaxUint64), 1), "GPU-", "", "other processes use the device"},
		"a figure that is stuck":   {users(pid, always(1<<30), 1), "GPU-", "", "other processes use the device"},
		"our PID is missing":       {users(pid+9, truly, 0), "GPU-", "", "does not list this process"},
		"an unsupported query":     {unsupported, "GPU-", "", "does not list the device's processes"},
		"a device it has not seen": {users(pid, truly, 0), "other-", "", "does not know device"},
	} {
		t.Run(name, func(t *testing.T) {
			meter := New(driver, nil)
			meter.monitor = newMonitor(mockNVML(meter, contexts, c.list, c.prefix))
			read := func() Readings {
				return Readings{0: must(meter.Read(contexts[0], 0)), 1: must(meter.Read(contexts[1], 1))}
			}
			before := read()
			address := must(driver.Get(contexts[1], "cuMemAlloc_v2", cuda.Out, leak))
			after := read()
			must(driver.Get(contexts[1], "cuMemFree_v2", address))

			switch growth, err := Growth(before, after); {
			case c.doubt != "" && (err == nil || !strings.Contains(err.Error(), c.doubt)):
				t.Errorf("got %v and %v, want the doubt %q", growth, err, c.doubt)
			case c.doubt == "" && (err != nil || growth[0] != 0 || growth[1] != leak || after[1].Source != c.source):
				t.Errorf("got %v and %v from %q", growth, err, after[1].Source)
			}
		})
	}
}

func TestMissingNVMLIsAnError(t *testing.T) {
	_, err := newMonitor(nvml.New(nvml.WithLibraryPath("/no/such.so"))).Processes("a0")
	if err == nil || !strings.Contains(err.Error(), "NVML does not start") {
		t.Errorf("the error is %v", err)
	}
}
