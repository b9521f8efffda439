// Package known describes the libraries that keep a pool, or resources of their own, which gpumem recognises.
//
// Such a library takes large slabs from the driver and hands out tensors from them, so the trace sees no leak
// of a tensor. Its switch is the setting that sends each tensor to the driver instead. What an allocation
// is for, its use, is told from the files and functions in its native stack.
//
// Memory that cannot be told from a slab counts as one. That makes a doubt, and never a pass.
package known

import (
	"os"
	"path"
	"slices"
	"strings"
)

// Library is one of them. Its lists of functions hold parts of mangled names.
type Library struct {
	Name      string
	Allocator []string // the files, as patterns for a stem, that take memory from the driver
	Others    []string // its other files
	Switch    string   // what sends every allocation to the driver

	// Env holds the variables that are such a switch. The first is the one to advise.
	Env []Variable

	Slab   []string // beneath these, device memory is a slab of the pool
	Direct []string // or else a tensor, which shows that the pool is off
	Plain  []string // or else an ordinary allocation

	// Keeps has only functions that return no memory to their caller: all beneath them is the library's own.
	Keeps []string
	// Stages has functions that keep pinned memory to copy through. Device memory beneath them is the caller's.
	Stages []string
}

// Variable is an environment variable that switches a pool off, if its value contains Off.
type Variable struct{ Name, Off string }

// Libraries has a row for each. Those for ONNX Runtime, ggml and RMM are missing, since none has been run.
var Libraries = []*Library{
	{
		Name:      "libtorch",
		Allocator: []string{"libc10_cuda"},
		Others: []string{
			"libc10", "libtorch", "libtorch_cpu", "libtorch_cuda", "libtorch_cuda_cu", "libtorch_cuda_cpp",
			"libtorch_cuda_linalg", "libtorch_global_deps", "libtorch_nvshmem", "libtorch_python",
		},
		Switch: "set PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync or PYTORCH_NO_CUDA_MEMORY_CACHING=1 " +
			"before the test binary starts",
		Env: []Variable{
			{Name: "PYTORCH_CUDA_ALLOC_CONF", Off: "backend:cudaMallocAsync"},
			{Name: "PYTORCH_ALLOC_CONF", Off: "backend:cudaMallocAsync"},
			{Name: "PYTORCH_NO_CUDA_MEMORY_CACHING", Off: "1"},
		},
		Slab:   []string{"DeviceCachingAllocator"},
		Direct: []string{"NativeCachingAllocator", "CudaMallocAsync"},
		Keeps: []string{
			"getCurrentCUDABlas", "setWorkspaceForHandle", "getCUDABlasLtWorkspace", "getCudnnHandle",
			"getCurrentCUDASparseHandle", "getCurrentCUDASolverDnHandle",
		},
		Stages: []string{"_local_scalar_dense_cuda", "nonzero_cuda"},
	},
	{
		Name:      "XLA",
		Allocator: []string{"xla_cuda_plugin", "pjrt_c_api_cuda*_plugin", "pjrt_c_api_gpu_plugin"},
		Switch: `create the client with the option "allocator" set to "cuda_async" or "platform" ` +
			`and "preallocate" to false, as GoMLX's xla.NewWithOptions can`,
		Slab:   []string{"BFCAllocator"},
		Direct: []string{"StreamExecutorMemoryAllocator", "GpuCudaMallocAsyncAllocator"},
		Plain:  []string{"CudaExecutor", "GpuExecutor"},
		Stages: []string{"BFCAllocator"},
	},
}

// Loaded returns the libraries whose allocator is in the process.
func Loaded() (loaded []*Library) {
	maps, _ := os.ReadFile("/proc/self/maps") // without it, a pool is known only by its slabs
	for line := range strings.Lines(string(maps)) {
		file := path.Base(line)
		if l := Of(file); l != nil && isOneOf(file, l.Allocator) && !slices.Contains(loaded, l) {
			loaded = append(loaded, l)
		}
	}
	return loaded
}

// IsNamed reports whether a user's name for a shared library stands for one of this library's.
func (l *Library) IsNamed(name string) bool {
	return name == l.Name || Of(path.Base(name)) == l
}
