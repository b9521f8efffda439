package stack

import (
	"runtime"
	"slices"
	"sync/atomic"
)

// A callback from C runs on its caller's goroutine stack, but the chain of frame
// pointers leads off into C there, where following it could crash. The walk never
// leaves the goroutine's stack. It crosses the gap by a distance that is fixed for
// a binary, and checks that it landed on a return into runtime.cgocall.
type gap struct{ distance, returnPC uintptr }

var crossing atomic.Pointer[gap]

// walk stores return addresses, after skipping those up to the first crossing if skip is 1. stuck is 0 if it reached the root, else how far
// below the top of the stack its last frame is.
//
//go:noescape
func walk(pcs *uintptr, room int, distance, returnPC, skip uintptr) (n int, stuck uintptr)

// stackWord reads the goroutine's stack, this far below its top.
func stackWord(below uintptr) uintptr

// framePointers returns the stack's return addresses, or nil if they cannot be had this way.
func framePointers(buffer *[MaxDepth]uintptr, inCallback bool) []uintptr {
	var g gap
	if known := crossing.Load(); known != nil {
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

// Calibrate turns the fast walk on if it agrees with runtime.Callers.
// It must run in a callback from C that a shallow Go stack led to.
func Calibrate() {
	var slow, fast [MaxDepth]uintptr
	want := resolve(slow[:runtime.Callers(0, slow[:])])
	at := slices.IndexFunc(want, func(f Frame) bool { return f.Function == "runtime.cgocall" })
	_, stuck := walk(&fast[0], len(fast), 0, 0, 1)
	for distance := uintptr(16); at >= 0 && distance <= 512 && distance+16 <= stuck; distance += 8 {
		pc := stackWord(stuck - distance - 8)
		if f := runtime.FuncForPC(pc - 1); f == nil || f.Name() != "runtime.cgocall" {
			continue
		}
		if n, stuck := walk(&fast[0], len(fast), distance, pc, 1); stuck == 0 && inOrder(want[at+1:], resolve(fast[:n])) {
			crossing.Store(&gap{distance, pc})
			return
		}
	}
}

// inOrder allows for extra frames in got, because runtime.Callers leaves out wrappers.
func inOrder(want, got []Frame) bool {
	for _, f := range got {
		if len(want) > 0 && f == want[0] {
			want = want[1:]
		}
	}
	return len(want) == 0
}
