//go:build linux && cgo && nvml

package cuda_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestNVMLMatchesGoNVML(t *testing.T) {
	var process cuda.NVMLProcess
	var memory cuda.NVMLMemory
	var v2, v3, theirs = nvml.ProcessInfo_v2{}, nvml.ProcessInfo{}, nvml.Memory{}
	for what, sizes := range map[string][]uintptr{
		"not supported": {cuda.NVMLNotSupported, uintptr(nvml.ERROR_NOT_SUPPORTED)},
		"too small":     {cuda.NVMLTooSmall, uintptr(nvml.ERROR_INSUFFICIENT_SIZE)},
		"unknown":       {uintptr(-int64(nvml.VALUE_NOT_AVAILABLE)), uintptr(^cuda.NVMLUnknown + 1)},
		"a process":     {unsafe.Sizeof(process), unsafe.Sizeof(v2), unsafe.Sizeof(v3)},
		"its PID":       {unsafe.Offsetof(process.PID), unsafe.Offsetof(v2.Pid), unsafe.Offsetof(v3.Pid)},
		"its bytes": {
			unsafe.Offsetof(process.Bytes), unsafe.Offsetof(v2.UsedGpuMemory), unsafe.Offsetof(v3.UsedGpuMemory),
		},
		"memory":          {unsafe.Sizeof(memory), unsafe.Sizeof(theirs)},
		"the total":       {unsafe.Offsetof(memory.Total), unsafe.Offsetof(theirs.Total)},
		"the part in use": {unsafe.Offsetof(memory.Used), unsafe.Offsetof(theirs.Used)},
	} {
		if slices.Min(sizes) != slices.Max(sizes) {
			t.Errorf("%s: %v", what, sizes)
		}
	}
}

func TestReadingsMatchGoNVML(t *testing.T) {
	cudatest.OnlyReal(t).Buffer(64 << 20)
	if result := nvml.Init(); result != nvml.SUCCESS {
		t.Fatal(result)
	}
	device, _ := nvml.DeviceGetHandleByIndex(0)
	uuid, _ := device.GetUUID()
	memory, _ := device.GetMemoryInfo()
	theirs, _ := device.GetComputeRunningProcesses()
	monitor, uuid := cuda.NVML("libnvidia-ml.so.1"), strings.TrimPrefix(uuid, "GPU-")
	if _, total, err := monitor.Memory(uuid); err != nil || uint64(total) != memory.Total {
		t.Errorf("the total is %d, want %d: %v", total, memory.Total, err)
	}
	ours := cudatest.Must(monitor.Processes(uuid))
	i := slices.IndexFunc(theirs, func(p nvml.ProcessInfo) bool { return int(p.Pid) == os.Getpid() })
	if i < 0 || !slices.Contains(ours, cuda.Process{PID: os.Getpid(), Bytes: int64(theirs[i].UsedGpuMemory)}) {
		t.Errorf("the processes are %v, want %v", ours, theirs)
	}
}
