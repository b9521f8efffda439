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

// maxStored is more than the depth of a self-test's stack.
const maxStored = 64

// walk hashes return addresses, and stores n of them unless pcs is nil. skip leaves out those up to the first gap.
// stuck is 0 if it reached the root, and else how far below the top of the stack its last frame is.
//
//go:noescape
func walk(pcs *[maxStored]uintptr, g gap, skip bool) (hash uint64, n int, stuck uintptr)

// stackWord reads the goroutine's stack, this far below its top.
func stackWord(below uintptr) uintptr

// HashStack hashes the stack's return addresses. In a callback from C it leaves
// out those of the callback itself. It returns 0 if they cannot be had this way.
func HashStack(inCallback bool) uint64 {
	if !FramePointers.Holds() || inCallback && !CallbackFrames.Holds() {
		return 0
	}
	var g gap
	if known := callbackGap.Load(); known != nil {
		g = *known
	}
	hash, _, stuck := walk(nil, g, inCallback)
	if stuck != 0 {
		return 0
	}
	return hash
}

// walkAgrees compares the walk with runtime.Callers, from this function's caller on.
func walkAgrees() bool {
	var pcs [maxStored]uintptr
	_, n, stuck := walk(&pcs, gap{}, false)
	return stuck == 0 && containsInOrder(Frames(pcs[:n]), shallowStack()[1:])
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
	var pcs [maxStored]uintptr
	_, _, gapStart := walk(&pcs, gap{}, true)
	furthest := min(maxDistance+frameBytes, gapStart) // a frame must end inside the stack
	for distance := uintptr(frameBytes); distance+frameBytes <= furthest; distance += wordBytes {
		returnPC := stackWord(gapStart - distance - wordBytes)
		if f := runtime.FuncForPC(returnPC - 1); f == nil || f.Name() != cgoCaller {
			continue
		}
		_, n, stuck := walk(&pcs, gap{distance, returnPC}, true)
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
