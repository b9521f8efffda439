package goruntime

import (
	"runtime"
	"sync/atomic"
)

// A callback from C runs on its caller's goroutine stack, but the chain of frame
// pointers leads off into C there, where following it could crash. The walk never
// leaves the goroutine's stack. It crosses the gap by a distance that is fixed for
// a binary, and checks that it landed on a return into runtime.cgocall.
type gap struct{ distance, returnPC uintptr }

var callbackGap atomic.Pointer[gap]

// walk stores return addresses. If skip is 1, it drops those up to the first gap.
// stuck is 0 if it reached the root, and else how far below the top of the stack its last frame is.
//
//go:noescape
func walk(pcs *uintptr, room int, distance, returnPC, skip uintptr) (n int, stuck uintptr)

// stackWord reads the goroutine's stack, this far below its top.
func stackWord(below uintptr) uintptr

func walkStack(buffer []uintptr, inCallback bool) []uintptr {
	var g gap
	if known := callbackGap.Load(); known != nil {
		g = *known
	}
	var skip uintptr
	if inCallback {
		skip = 1
	}
	n, stuck := walk(&buffer[0], len(buffer), g.distance, g.returnPC, skip)
	if stuck != 0 {
		return nil
	}
	return buffer[:n]
}

// walkAgrees compares the walk with runtime.Callers, from this function's caller on.
func walkAgrees() bool {
	var pcs [64]uintptr
	return containsInOrder(Frames(walkStack(pcs[:], false)), shallowStack()[1:])
}

// calibrateWalk looks for the gap with which the walk gives the frames that called C. It reports whether it found one.
func calibrateWalk(frames []Frame) bool {
	const (
		wordBytes   = 8
		frameBytes  = 2 * wordBytes // a frame pointer, and above it a return address
		maxDistance = 512
	)
	call := indexOfCgoCall(frames)
	if call < 0 || !FramePointers.Holds() {
		return false
	}
	var pcs [64]uintptr
	_, gapStart := walk(&pcs[0], len(pcs), 0, 0, 1)
	furthest := min(maxDistance+frameBytes, gapStart) // a frame must end inside the stack
	for distance := uintptr(frameBytes); distance+frameBytes <= furthest; distance += wordBytes {
		returnPC := stackWord(gapStart - distance - wordBytes)
		if f := runtime.FuncForPC(returnPC - 1); f == nil || f.Name() != cgoCaller {
			continue
		}
		n, stuck := walk(&pcs[0], len(pcs), distance, returnPC, 1)
		if stuck == 0 && containsInOrder(Frames(pcs[:n]), frames[call+1:]) {
			callbackGap.Store(&gap{distance, returnPC})
			return true
		}
	}
	return false
}

// containsInOrder allows for extra frames in got, because runtime.Callers leaves out wrappers.
func containsInOrder(got, want []Frame) bool {
	for _, f := range got {
		if len(want) > 0 && f == want[0] {
			want = want[1:]
		}
	}
	return len(want) == 0
}
