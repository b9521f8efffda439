package measure

import (
	"runtime"
	"sync/atomic"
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
