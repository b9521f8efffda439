package trace

import (
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// A role is what a parameter means to us.
type role uint8

const (
	out    role = iota // where the function puts the new handle
	handle             // what it acts on
	other              // a second handle
	size               // a 64-bit value: bytes, a count or flags
	stream
	desc  // points to a struct or an array that the action knows
	desc2 // and a second and a third such array
	desc3
	value32 // a 32-bit value: a device, a count, a size or flags
	roles   // how many there are
)

// width returns the bytes of a parameter in the role.
func (r role) width() uintptr {
	if r == value32 {
		return 4
	}
	return 8
}

// A param is a field of CUPTI's struct for the function. TestRowsMatchHeaders checks each.
type param struct {
	name   string
	offset uintptr
}

type params [roles]param

// row describes a driver function and its per-thread-stream twin.
type row struct {
	name   string
	action action
	kind   ledger.Kind
	params params

	direction ledger.Direction // for copyFixed
	gated     bool             // it ends something that we may be using

	api       string // the name without its version
	releases  bool   // its flags have hook.Releases
	needsSite bool   // they have that, or hook.Fallible
	perThread bool   // the twin, to which stream 0 means the thread's own
}

func (r *row) has(which role) bool { return r.params[which].name != "" }

// An action is what a call does. Functions that behave alike share one.
type action uint8

const (
	allocate action = iota
	allocatePitched
	allocateAsync
	allocateArray2D
	allocateArray3D
	register
	release
	releaseAsync
	create
	createPool
	findPool
	createGreenContext
	createGreenStream
	findGreenContext
	createContext
	endContext
	endGreenContext
	retainPrimary
	setLimit
	loadModule
	loadLibrary

	createBlock
	mapBlock
	unmapBlocks
	retainBlock
	releaseBlock
	importBlock
	export
	importMemory
	importArray

	copyFixed
	copyInferred
	copy2D
	copy3D
	copyBatch
	copy3DBatch

	launch
	launchConfigured
	launchOnDevices
	launchGraph

	beginCapture
	endCapture
	recordEvent
	waitEvent
	createGraph
	addAllocNode
	addFreeNode
	addCopyNode
	addKernelNode
	addChildNode
	addNode
	editNode
	instantiate
	updateExec
	editExec

	tellMemory
	tellTotal
	tellProperties

	heartbeat // nothing, but its callback proves that CUPTI works
	unknown   // a function that has no row and may matter, such as a new version of one that has
)

// flags returns what the callback must do for the function.
func (r *row) flags() hook.Flags {
	f := r.action.flags()
	isQueried := r.kind == ledger.Module || r.kind == ledger.Library || r.kind == ledger.Array
	if r.action == release && isQueried {
		f |= hook.EndsHandles
	}
	if r.name == "cuMemFree_v2" { // it takes a pool's pointers too
		f |= hook.MovesPools
	}
	freesAnEntry := r.action == release && (r.kind == ledger.Plain || r.kind == ledger.Array)
	if freesAnEntry || r.action == releaseAsync || r.action == unmapBlocks || r.action == releaseBlock {
		f |= hook.FreesMemory
	}
	if r.gated {
		f |= hook.Gated
	}
	return f
}

func (a action) flags() hook.Flags {
	switch a {
	case allocate, allocatePitched, allocateArray2D, allocateArray3D, register, createBlock:
		return hook.ShowsStack | hook.Fallible
	case allocateAsync:
		return hook.ShowsStack | hook.Fallible | hook.MovesPools
	case release, unmapBlocks, releaseBlock:
		return hook.Releases
	case releaseAsync:
		return hook.Releases | hook.MovesPools
	case endContext, endGreenContext:
		return hook.Releases | hook.Gated | hook.EndsHandles
	case beginCapture:
		return hook.Gated | hook.BeginsCapture
	case loadModule:
		return hook.ShowsStack | hook.Loads
	case launch, launchConfigured, launchOnDevices:
		return hook.Launches | hook.Detail
	case launchGraph:
		return hook.Launches | hook.MovesPools | hook.Fallible
	case copyFixed, copyInferred, copy2D, copy3D, copyBatch, copy3DBatch:
		return hook.ShowsStack | hook.Detail
	case recordEvent, waitEvent:
		return hook.OnlyInCapture | hook.Detail
	case tellMemory, tellTotal, tellProperties:
		return hook.TellsMemory
	case heartbeat:
		return hook.Heartbeat
	default:
		return hook.ShowsStack
	}
}
