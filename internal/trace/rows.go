package trace

import "github.com/gpumem/gpumem/internal/ledger"

// flags say what the C callback does for a function: see callback.h.
type flags uint16

const (
	native flags = 1 << iota
	releases
	gated
	capturing
	fallible
	launches
	loads
	heartbeat
	detail
	begins
	ends
	pooling
)

// A role is what a parameter means to us.
type role uint8

const (
	out    role = iota // where the function puts the new handle
	handle             // what it acts on
	other              // a second handle
	size
	stream
	desc // points to a struct or an array that the action knows
	desc2
	desc3
	narrow // a 32-bit value: a device, a count or a size
	roles
)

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
	perThread bool   // the twin, to which stream 0 means the thread's own
}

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

	pulse
	unknown // a version of a function that has no row
)

func (r *row) flags() (f flags) {
	switch r.action {
	case allocate, allocatePitched, allocateAsync, allocateArray2D, allocateArray3D, register, createBlock:
		f = native | fallible
	case release, releaseAsync, unmapBlocks, releaseBlock:
		f = releases
	case endContext, endGreenContext:
		f = releases | gated | ends
	case beginCapture:
		f = gated | begins
	case loadModule:
		f = native | loads
	case launch, launchConfigured, launchOnDevices:
		f = launches | detail
	case launchGraph:
		f = launches
	case copyFixed, copyInferred, copy2D, copy3D, copyBatch, copy3DBatch:
		f = native | detail
	case recordEvent, waitEvent:
		f = capturing | detail
	case pulse:
		f = heartbeat
	default:
		f = native
	}
	if r.action == release && (r.kind == ledger.Module || r.kind == ledger.Library || r.kind == ledger.Array) {
		f |= ends
	}
	if r.action == allocateAsync || r.action == releaseAsync || r.action == launchGraph || r.name == "cuMemFree_v2" {
		f |= pooling
	}
	if r.gated {
		f |= gated
	}
	return f
}
