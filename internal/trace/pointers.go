package trace

import (
	"unsafe"

	"github.com/gpumem/gpumem/internal/cuda"
)

// pointer mirrors gpumem_pointer: what a queued event must copy, since decoding reads it.
type pointer struct{ offset, bytes, countOffset, countBytes, inner uintptr }

// descBytes is how much of what desc points to is read, for each action that reads any.
var descBytes = map[action]uintptr{
	allocatePitched:  8,
	allocateArray2D:  unsafe.Sizeof(cuda.Array2D{}),
	allocateArray3D:  unsafe.Sizeof(cuda.Array3D{}),
	createPool:       unsafe.Sizeof(cuda.Placement{}),
	createBlock:      unsafe.Sizeof(cuda.Placement{}),
	findPool:         unsafe.Sizeof(cuda.Location{}),
	export:           4,
	loadLibrary:      4,
	copy2D:           unsafe.Sizeof(cuda.Copy2D{}),
	copy3D:           unsafe.Sizeof(cuda.Copy3D{}),
	copyBatch:        8,
	copy3DBatch:      unsafe.Sizeof(cuda.BatchCopy{}),
	launchConfigured: unsafe.Sizeof(cuda.LaunchConfig{}),
	launchOnDevices:  unsafe.Sizeof(cuda.DeviceLaunch{}),
	addAllocNode:     unsafe.Sizeof(cuda.AllocNode{}),
	addCopyNode:      unsafe.Sizeof(cuda.Copy3D{}),
	addKernelNode:    unsafe.Sizeof(cuda.KernelNode{}),
	addNode:          unsafe.Sizeof(cuda.Node{}),
	instantiate:      8,
}

func (r *row) paramsBytes() uintptr {
	var bytes uintptr
	for role, p := range r.params {
		if width := uintptr(8); p.name != "" {
			if role == int(narrow) {
				width = 4
			}
			bytes = max(bytes, p.offset+width)
		}
	}
	return bytes
}

// pointers lists out first.
func (r *row) pointers() (all []pointer) {
	if r.params[out].name != "" {
		all = append(all, pointer{offset: r.params[out].offset, bytes: 8})
	}
	each := pointer{bytes: descBytes[r.action]}
	switch {
	case r.name == "cuGraphAddKernelNode":
		each.bytes = unsafe.Offsetof(cuda.KernelNode{}.Kernel)
	case r.action == launchOnDevices:
		each.countOffset, each.countBytes = r.params[narrow].offset, 4
	case (r.action == copyBatch || r.action == copy3DBatch) && r.params[size].name != "":
		each.countOffset, each.countBytes = r.params[size].offset, 8
	}
	for _, p := range r.params[desc : desc3+1] {
		if each.offset = p.offset; p.name != "" {
			all = append(all, each)
		}
	}
	if r.action == launchConfigured {
		var config cuda.LaunchConfig
		all = append(all, pointer{unsafe.Offsetof(config.Attributes), unsafe.Sizeof(cuda.LaunchAttribute{}), unsafe.Offsetof(config.Count), 4, 1})
	}
	return all
}
