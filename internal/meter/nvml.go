package meter

import (
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/gpumem/gpumem/internal/cuda"
)

// NVML returns the monitor in a shared library, which is loaded at its first use.
func NVML(path string) Monitor {
	return &nvml{load: sync.OnceValues(func() (*cuda.Library, error) {
		library, err := cuda.Open(path)
		if err != nil {
			return nil, fmt.Errorf("NVML does not start: %w", err)
		}
		if result, _ := call(library, "nvmlInit_v2"); result != 0 {
			return nil, fmt.Errorf("NVML does not start (error %d)", result)
		}
		return library, nil
	})}
}

type nvml struct {
	load    func() (*cuda.Library, error)
	devices sync.Map // handles by UUID
}

func call(library *cuda.Library, name string, args ...uintptr) (result int, out cuda.Reply) {
	result, out, ok := library.Invoke(name, args...)
	if !ok {
		return cuda.NVMLNotSupported, out
	}
	return result, out
}

func (n *nvml) device(uuid string) (library *cuda.Library, device uintptr, err error) {
	if library, err = n.load(); err != nil {
		return nil, 0, err
	}
	if known, ok := n.devices.Load(uuid); ok {
		return library, known.(uintptr), nil
	}
	var pins cuda.Pins
	defer pins.Release()
	for _, prefix := range []string{"GPU-", "MIG-"} {
		if result, out := call(library, "nvmlDeviceGetHandleByUUID", pins.String(prefix+uuid), cuda.Out); result == 0 {
			n.devices.Store(uuid, out[0])
			return library, out[0], nil
		}
	}
	return nil, 0, fmt.Errorf("NVML does not know device %s", uuid)
}

// list asks for one of a device's process lists, which can grow between two tries.
func list(library *cuda.Library, name string, device uintptr) (processes []cuda.NVMLProcess, result int) {
	version := "_v3"
	if library.Symbol(name+version) == 0 {
		version = "_v2"
	}
	var pins cuda.Pins
	defer pins.Release()
	for room := uint32(16); room <= 1<<16; room *= 4 {
		count := room
		processes = make([]cuda.NVMLProcess, room)
		result, _ = call(library, name+version, device, cuda.Pin(&pins, &count), cuda.PinSlice(&pins, processes))
		if result == 0 {
			return processes[:min(count, room)], 0
		} else if result != cuda.NVMLTooSmall {
			break
		}
	}
	return nil, result
}

func (n *nvml) Processes(uuid string) (users []Process, err error) {
	library, device, err := n.device(uuid)
	if err != nil {
		return nil, err
	}
	compute, result := list(library, "nvmlDeviceGetComputeRunningProcesses", device)
	if result != 0 {
		return nil, fmt.Errorf("NVML does not list the device's processes (error %d)", result)
	}
	graphics, result := list(library, "nvmlDeviceGetGraphicsRunningProcesses", device)
	if result != 0 && result != cuda.NVMLNotSupported {
		return nil, fmt.Errorf("NVML does not list the device's graphics processes (error %d)", result)
	}
	for _, info := range slices.Concat(compute, graphics) {
		p := Process{PID: int(info.PID)}
		if info.Bytes != cuda.NVMLUnknown {
			p.Bytes = int64(info.Bytes)
		}
		if !slices.ContainsFunc(users, func(o Process) bool { return o.PID == p.PID }) {
			users = append(users, p)
		}
	}
	return users, nil
}

func (n *nvml) Memory(uuid string) (used, total int64, err error) {
	library, device, err := n.device(uuid)
	if err != nil {
		return 0, 0, err
	}
	result, out := call(library, "nvmlDeviceGetMemoryInfo", device, cuda.Out)
	if result != 0 {
		return 0, 0, fmt.Errorf("NVML does not report the device's memory (error %d)", result)
	}
	memory := cuda.At[cuda.NVMLMemory](&out)
	return int64(memory.Used), int64(memory.Total), nil
}

func (n *nvml) Own(uuid string) int64 {
	library, device, err := n.device(uuid)
	if err != nil {
		return 0
	}
	compute, _ := list(library, "nvmlDeviceGetComputeRunningProcesses", device)
	pid := os.Getpid()
	for _, p := range compute {
		if int(p.PID) == pid && p.Bytes != cuda.NVMLUnknown {
			return int64(p.Bytes)
		}
	}
	return 0
}
