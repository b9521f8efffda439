//go:build nvml

package gonvml

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/render"
)

// Ordinal returns the number by which CUDA knows a device, as in cudaglue.Open and
// gpumemtest.Leak. It need not be NVML's index: the two sort differently, and CUDA may hide some.
func Ordinal(d nvml.Device) (int, error) {
	if d == nil {
		return 0, errors.New("gonvml: the device is nil; pass one from nvml.DeviceGetHandleByIndex")
	}
	uuid, result := d.GetUUID()
	if result != nvml.SUCCESS {
		return 0, fmt.Errorf("gonvml: NVML does not give the device's UUID (error %d); call nvml.Init first",
			int(result))
	}
	process, err := check.OpenDevice()
	if err != nil {
		return 0, fmt.Errorf("gonvml: %w", err)
	}
	for ordinal := range process.Driver.Devices {
		if own := process.Driver.UUID(ordinal); uuid == "GPU-"+own || uuid == "MIG-"+own {
			return ordinal, nil
		}
	}
	return 0, fmt.Errorf("gonvml: CUDA does not list %s; check CUDA_VISIBLE_DEVICES", uuid)
}

// Descendants returns a function for gpumemtest.Counter that reads the bytes which this process's
// children, and theirs, hold on a device. Where NVML cannot tell, the check says "could not measure",
// and outside a check the function panics.
//
// A process whose parent has ended still counts. It is known by the value of its RLIMIT_RSS, which Linux does
// not enforce: importing this package sets that to a number of its own, and every descendant inherits it.
func Descendants(d nvml.Device) func() int64 {
	return func() int64 {
		held, err := heldByDescendants(d)
		if why := doubt.If(doubt.NoDescendants, err); why != nil {
			panic(doubt.Raised{Doubt: why, Text: render.Doubt(why)})
		}
		return held
	}
}

func heldByDescendants(d nvml.Device) (held int64, err error) {
	if d == nil {
		return 0, errors.New("the device is nil")
	}
	users, result := d.GetComputeRunningProcesses()
	if result != nvml.SUCCESS {
		return 0, fmt.Errorf("it does not list the device's processes (error %d)", int(result))
	}
	family, err := descendants()
	if err != nil || len(family) == 0 {
		return 0, err
	}
	recognised := false
	for _, user := range users {
		switch pid := int(user.Pid); {
		case pid == os.Getpid():
			recognised = true
		case !slices.Contains(family, pid):
		case user.UsedGpuMemory == 0 || user.UsedGpuMemory == cuda.NVMLUnknown:
			return 0, fmt.Errorf("it has no figure for process %d", pid)
		default:
			recognised, held = true, held+int64(user.UsedGpuMemory)
		}
	}
	if !recognised {
		return 0, errors.New("it lists neither this process nor any of them, " +
			"so it may list none, as under MPS, or its PIDs may be the host's")
	}
	return held, nil
}
