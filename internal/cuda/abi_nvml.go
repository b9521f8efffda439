package cuda

// NVML's part of the ABI. Its header is not needed to build, and TestNVMLMatchesGoNVML
// holds these declarations against NVIDIA's own binding.

// NVML results.
const (
	NVMLNotSupported = 3
	NVMLTooSmall     = 7
)

// NVMLUnknown is the memory of a process for which NVML has no figure.
const NVMLUnknown = ^uint64(0)

// NVMLProcess is an item of a process list, in versions 2 and 3 of the call.
type NVMLProcess struct {
	PID   uint32
	Bytes uint64
	_     [2]uint32
}

// NVMLMemory is the memory of a device.
type NVMLMemory struct{ Total, Free, Used uint64 }
