package check

import (
	"runtime"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/cuda"
)

// maxLocked stays well below the 10,000 threads at which Go ends a program.
const maxLocked = 2000

var locked atomic.Int32

// KeepThread holds the goroutine on its thread until release is called. A thread has
// a current context, and libraries keep caches for each, so a check must not move its caller.
func KeepThread() (release func()) {
	if locked.Add(1) > maxLocked {
		return uncount
	}
	runtime.LockOSThread()
	return unlock
}

func uncount() { locked.Add(-1) }

func unlock() {
	runtime.UnlockOSThread()
	uncount()
}

// CarryContext notes the thread's current context, and returns a function that makes it current on a thread that
// has none. Some suites make a context current in init, and count on the scheduler to start each test on that thread.
func CarryContext() (resume func()) {
	d, err := OpenDevice()
	if err != nil {
		return func() {}
	}
	current := func() uintptr {
		ctx, _ := d.Driver.Get(0, "cuCtxGetCurrent", cuda.Out) // then there is none
		return ctx
	}
	ctx := current()
	return func() {
		defer KeepThread()()
		if ctx != 0 && current() == 0 {
			_ = d.Driver.Call(0, "cuCtxSetCurrent", ctx) // it may have ended
		}
	}
}
