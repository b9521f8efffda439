package check

import (
	"runtime"
	"sync"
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

// CurrentContext returns that of the caller's thread, or 0. It opens no device.
func CurrentContext() cuda.Context {
	d := opened.Load()
	if d == nil {
		return 0
	}
	ctx, _ := d.Driver.Get(0, "cuCtxGetCurrent", cuda.Out) // then there is none
	return ctx
}

// LendContext makes a context that CurrentContext returned current on the caller's thread, if that has none.
func LendContext(ctx cuda.Context) {
	defer KeepThread()()
	if ctx != 0 && CurrentContext() == 0 {
		_ = opened.Load().Driver.Call(0, "cuCtxSetCurrent", ctx) // it may have ended
	}
}

// LendContextToAll also lends it to the threads that Go has idle, which are those that a goroutine may move to.
func LendContextToAll(ctx cuda.Context) {
	if ctx == 0 {
		return
	}
	defer KeepThread()()
	LendContext(ctx)
	threads := 2*runtime.GOMAXPROCS(0) + 8
	var lent, done sync.WaitGroup
	lent.Add(threads)
	for range threads {
		done.Go(func() {
			defer KeepThread()()
			LendContext(ctx)
			lent.Done()
			lent.Wait() // so that each takes another thread
		})
	}
	done.Wait()
}
