package cuda

import (
	"fmt"
	"os"
	"slices"
	"sync"
)

// Process is a user of a device. Bytes is 0 if NVML does not say.
type Process struct {
	PID   int
	Bytes int64
}

// Monitor is what we need of NVML. Devices go by UUID, because its order is not CUDA's.
type Monitor interface {
	Processes(uuid string) ([]Process, error)
	Memory(uuid string) (used, total int64, err error)
	// Own returns this process's figure, or 0. It is quicker than Processes.
	Own(uuid string) int64
}

// NVML returns the monitor in a shared library, which is loaded at its first use.
func NVML(path string) Monitor {
	return &nvml{load: sync.OnceValues(func() (*Library, error) {
		library, err := Open(path)
		if err != nil {
			return nil, fmt.Errorf("NVML does not start: %w", err)
		}
		result, _ := callNVML(library, "nvmlInit_v2")
		if result != 0 {
			return nil, fmt.Errorf("NVML does not start (error %d)", result)
		}
		return library, nil
	})}
}

type nvml struct {
	load    func() (*Library, error)
	devices sync.Map // handles by UUID
}

func callNVML(library *Library, name string, args ...uintptr) (result int, out Reply) {
	result, out, ok := library.Invoke(name, args...)
	if !ok {
		return NVMLNotSupported, out
	}
	return result, out
}

func (n *nvml) device(uuid string) (library *Library, device uintptr, err error) {
	library, err = n.load()
	if err != nil {
		return nil, 0, err
	}
	if known, ok := n.devices.Load(uuid); ok {
		return library, known.(uintptr), nil
	}
	var pins Pins
	defer pins.Release()
	for _, prefix := range []string{"GPU-", "MIG-"} {
		result, out := callNVML(library, "nvmlDeviceGetHandleByUUID", pins.String(prefix+uuid), Out)
		if result == 0 {
			n.devices.Store(uuid, out[0])
			return library, out[0], nil
		}
	}
	return nil, 0, fmt.Errorf("NVML does not know device %s", uuid)
}

// listProcesses asks for one of a device's process lists, which can grow between two tries.
func listProcesses(library *Library, name string, device uintptr) (processes []NVMLProcess, result int) {
	version := "_v3"
	if library.Symbol(name+version) == 0 {
		version = "_v2"
	}
	var pins Pins
	defer pins.Release()
	for room := uint32(16); room <= 1<<16; room *= 4 {
		count := room
		processes = make([]NVMLProcess, room)
		result, _ = callNVML(library, name+version, device, Pin(&pins, &count), PinSlice(&pins, processes))
		if result == 0 {
			return processes[:min(count, room)], 0
		}
		if result != NVMLTooSmall {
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
	compute, result := listProcesses(library, "nvmlDeviceGetComputeRunningProcesses", device)
	if result != 0 {
		return nil, fmt.Errorf("NVML does not list the device's processes (error %d)", result)
	}
	graphics, result := listProcesses(library, "nvmlDeviceGetGraphicsRunningProcesses", device)
	if result != 0 && result != NVMLNotSupported {
		return nil, fmt.Errorf("NVML does not list the device's graphics processes (error %d)", result)
	}
	for _, info := range slices.Concat(compute, graphics) {
		p := Process{PID: int(info.PID)}
		if info.Bytes != NVMLUnknown {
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
	result, out := callNVML(library, "nvmlDeviceGetMemoryInfo", device, Out)
	if result != 0 {
		return 0, 0, fmt.Errorf("NVML does not report the device's memory (error %d)", result)
	}
	memory := At[NVMLMemory](&out)
	return int64(memory.Used), int64(memory.Total), nil
}

func (n *nvml) Own(uuid string) int64 {
	library, device, err := n.device(uuid)
	if err != nil {
		return 0
	}
	compute, _ := listProcesses(library, "nvmlDeviceGetComputeRunningProcesses", device)
	pid := os.Getpid()
	for _, p := range compute {
		if int(p.PID) == pid && p.Bytes != NVMLUnknown {
			return int64(p.Bytes)
		}
	}
	return 0
}
