// Package known describes the libraries that keep a pool, or resources of their own, which gpumem recognises.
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
	Allocator []string // the files that take memory from the driver
	Others    []string // its other files
	Switch    string   // what sends every allocation to the driver

	// Env holds the variables that do so, each with the part of a value that does. The first is the one to advise.
	Env [][2]string

	Slab   []string // beneath these, device memory is a slab of the pool
	Direct []string // or else a tensor, which shows that the pool is off
	Plain  []string // or else an ordinary allocation
	Keeps  []string // beneath these, memory is a workspace that it keeps for itself
}

// Libraries has a row for each. Those for ONNX Runtime, ggml and RMM are missing, since none has been run.
var Libraries = []*Library{
	{
		Name: "libtorch", Allocator: []string{"libc10_cuda.so"}, Others: []string{"libtorch", "libc10.so"},
		Switch: "set PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync or PYTORCH_NO_CUDA_MEMORY_CACHING=1 before the test binary starts",
		Env: [][2]string{
			{"PYTORCH_CUDA_ALLOC_CONF", "backend:cudaMallocAsync"}, {"PYTORCH_ALLOC_CONF", "backend:cudaMallocAsync"}, {"PYTORCH_NO_CUDA_MEMORY_CACHING", "1"},
		},
		Slab:   []string{"DeviceCachingAllocator"},
		Direct: []string{"NativeCachingAllocator", "CudaMallocAsync"},
		Keeps: []string{
			"getCurrentCUDABlas", "setWorkspaceForHandle", "getCUDABlasLtWorkspace", "getCudnnHandle", "getCurrentCUDASparseHandle",
			"getCurrentCUDASolverDnHandle", "_local_scalar_dense_cuda", "nonzero_cuda",
		},
	},
	{
		Name: "XLA", Allocator: []string{"xla_cuda_plugin.so", "pjrt_c_api_cuda", "pjrt_c_api_gpu"},
		Switch: `create the client with the option "allocator" set to "cuda_async" or "platform" and "preallocate" to false, as GoMLX's xla.NewWithOptions can`,
		Slab:   []string{"BFCAllocator"},
		Direct: []string{"StreamExecutorMemoryAllocator", "GpuCudaMallocAsyncAllocator"},
		Plain:  []string{"CudaExecutor", "GpuExecutor"},
		Keeps:  []string{"BFCAllocator"}, // the pinned buffers through which it stages copies
	},
}

var nvidia = []string{"libcublas", "libcudnn", "libcufft", "libcurand", "libcusolver", "libcusparse", "libcutensor", "libnccl", "libnpp", "libnvjpeg"}

func hasPrefix(file string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(file, prefix) })
}

// IsNVIDIA reports whether a file is one of NVIDIA's libraries above the CUDA runtime.
func IsNVIDIA(file string) bool { return hasPrefix(file, nvidia) }

// Of returns the library that a file belongs to, or nil.
func Of(file string) *Library {
	for _, l := range Libraries {
		if hasPrefix(file, l.Allocator) || hasPrefix(file, l.Others) {
			return l
		}
	}
	return nil
}

// Loaded returns the libraries whose allocator is in the process.
func Loaded() (loaded []*Library) {
	maps, _ := os.ReadFile("/proc/self/maps") // without it, a pool is known only by its slabs
	for line := range strings.Lines(string(maps)) {
		file := path.Base(line)
		if l := Of(file); l != nil && hasPrefix(file, l.Allocator) && !slices.Contains(loaded, l) {
			loaded = append(loaded, l)
		}
	}
	return loaded
}

// IsNamed reports whether a user's name for a shared library stands for one of this library's.
func (l *Library) IsNamed(name string) bool { return name == l.Name || Of(path.Base(name)+".so") == l }

func (l *Library) switchedOff(environment []string) bool {
	return slices.ContainsFunc(l.Env, func(v [2]string) bool {
		return slices.ContainsFunc(environment, func(setting string) bool {
			value, ok := strings.CutPrefix(setting, v[0]+"=")
			return ok && strings.Contains(strings.ReplaceAll(value, " ", ""), v[1])
		})
	})
}

// Setting returns the variable and value that switch the pool off, or "" if there is none or the user has set one of them.
func (l *Library) Setting() string {
	if len(l.Env) == 0 || slices.ContainsFunc(l.Env, func(v [2]string) bool { _, set := os.LookupEnv(v[0]); return set }) {
		return ""
	}
	return l.Env[0][0] + "=" + l.Env[0][1]
}

// StartedSwitchedOff reports whether the process started with the pool off. A variable that is set later may come too late.
func (l *Library) StartedSwitchedOff() bool {
	environment, _ := os.ReadFile("/proc/self/environ") // without it, the pool may be on
	return l.switchedOff(strings.Split(string(environment), "\x00"))
}

// Use is what memory is for.
type Use uint8

// The last three count for no limit.
const (
	Ordinary   Use = iota
	Tensor         // it came straight from the driver, so the pool is off
	Slab           // a pool hands it out in blocks
	PinnedSlab     // the same, in a pool that has no switch
	Kept           // the library keeps it for itself
)

// IsOverhead reports whether the memory is a slab or the library's own, and not something that the program asked for.
func (u Use) IsOverhead() bool { return u >= Slab }

// Stack is the native frames of a call beneath a library.
type Stack struct {
	Caller    string   // the innermost file above the CUDA runtime
	Functions []string // the library's own
}

func (s Stack) has(parts []string) bool {
	return slices.ContainsFunc(s.Functions, func(name string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
	})
}

// Uses says what device memory and pinned memory are for when they come from this stack.
// Whatever cannot be told from a slab is one, which is a doubt and never a pass.
func (l *Library) Uses(s Stack, async bool) (device, pinned Use) {
	if pinned = PinnedSlab; IsNVIDIA(s.Caller) || s.has(l.Keeps) {
		pinned = Kept
	} else if Of(s.Caller) != l {
		return Ordinary, Ordinary // the user's own code, called back
	}
	switch {
	case s.has(l.Slab):
		return Slab, pinned
	case pinned == Kept:
		return Kept, pinned
	case async, s.has(l.Direct):
		return Tensor, pinned
	case s.has(l.Plain), !hasPrefix(s.Caller, l.Allocator), l.switchedOff(os.Environ()):
		return Ordinary, pinned
	}
	return Slab, pinned
}
