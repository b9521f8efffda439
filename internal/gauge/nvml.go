//go:build linux && cgo

package gauge

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// NVML returns the machine's monitor. The library is loaded at its first use.
func NVML() Monitor { return newMonitor(nvml.New()) }

type monitor struct {
	library nvml.Interface
	start   func() nvml.Return
}

func newMonitor(library nvml.Interface) monitor {
	return monitor{library, sync.OnceValue(library.Init)}
}

func (m monitor) device(uuid string) (nvml.Device, error) {
	if result := m.start(); result != nvml.SUCCESS {
		return nil, fmt.Errorf("NVML does not start (error %d)", int(result))
	}
	// go-nvml binds lazily, so calling a function that the library lacks would end the process.
	if m.library.Extensions().LookupSymbol("nvmlDeviceGetHandleByUUID") == nil {
		for _, prefix := range []string{"GPU-", "MIG-"} {
			if device, result := m.library.DeviceGetHandleByUUID(prefix + uuid); result == nvml.SUCCESS {
				return device, nil
			}
		}
	}
	return nil, fmt.Errorf("NVML does not know device %s", uuid)
}

func (m monitor) Processes(uuid string) (users []Process, err error) {
	device, err := m.device(uuid)
	if err != nil {
		return nil, err
	}
	compute, result := device.GetComputeRunningProcesses()
	if result != nvml.SUCCESS {
		return nil, fmt.Errorf("NVML does not list the device's processes (error %d)", int(result))
	}
	graphics, result := device.GetGraphicsRunningProcesses()
	if result != nvml.SUCCESS && result != nvml.ERROR_NOT_SUPPORTED {
		return nil, fmt.Errorf("NVML does not list the device's graphics processes (error %d)", int(result))
	}
	for _, info := range slices.Concat(compute, graphics) {
		p := Process{PID: int(info.Pid)}
		if info.UsedGpuMemory != math.MaxUint64 { // "not available"
			p.Bytes = int64(info.UsedGpuMemory)
		}
		if !slices.ContainsFunc(users, func(o Process) bool { return o.PID == p.PID }) {
			users = append(users, p)
		}
	}
	return users, nil
}

func (m monitor) Memory(uuid string) (used, total int64, err error) {
	device, err := m.device(uuid)
	if err != nil {
		return 0, 0, err
	}
	memory, result := device.GetMemoryInfo()
	if result != nvml.SUCCESS {
		return 0, 0, fmt.Errorf("NVML does not report the device's memory (error %d)", int(result))
	}
	return int64(memory.Used), int64(memory.Total), nil
}
