package trace

import (
	"unsafe"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// This file tells the hook what a queued event must copy: all that the handlers of its action read.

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

func (r *row) paramsBytes() (bytes uintptr) {
	for each := range roles {
		if r.has(each) {
			bytes = max(bytes, r.params[each].offset+each.width())
		}
	}
	return bytes
}

// pointers lists the parameters whose targets are read.
func (r *row) pointers() (all []hook.Pointer) {
	if r.has(out) {
		all = append(all, hook.Pointer{Offset: r.params[out].offset, Bytes: 8})
	}
	for _, each := range []role{desc, desc2, desc3} {
		if r.has(each) {
			all = append(all, r.descPointer(each))
		}
	}
	if r.action == launchConfigured {
		var config cuda.LaunchConfig
		all = append(all, hook.Pointer{
			Offset: unsafe.Offsetof(config.Attributes), Bytes: unsafe.Sizeof(cuda.LaunchAttribute{}),
			CountOffset: unsafe.Offsetof(config.Count), CountBytes: unsafe.Sizeof(config.Count),
			Nested: true,
		})
	}
	return all
}

func (r *row) descPointer(which role) hook.Pointer {
	p := hook.Pointer{Offset: r.params[which].offset, Bytes: descBytes[r.action]}
	countedBy := func(count role) {
		p.CountOffset = r.params[count].offset
		p.CountBytes = count.width()
	}
	isBatch := r.action == copyBatch || r.action == copy3DBatch
	switch {
	case r.name == "cuGraphAddKernelNode": // the first version's struct is shorter
		p.Bytes = unsafe.Offsetof(cuda.KernelNode{}.Kernel)
	case r.action == launchOnDevices:
		countedBy(value32)
	case isBatch && r.has(size):
		countedBy(size)
	}
	return p
}
