package stack

import (
	"context"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
)

// assumptions are what this package relies on and Go does not promise. Each runs on a new goroutine.
var assumptions = map[string]func() bool{
	"goroutine ids": func() bool { return Goroutine() != 0 && Goroutine() == printedID() },
	"the label hook": func() bool {
		pprof.SetGoroutineLabels(context.Background())
		restore, inherited := SetLabel("self-test"), make(chan string)
		go func() { inherited <- Label() }()
		restore()
		return <-inherited == "self-test" && Label() == ""
	},
	"the root of a goroutine": func() bool {
		return rootFunction(Current().calls) == "sync.(*WaitGroup).Go.func1"
	},
	"the creator in a traceback": func() bool {
		parent := make(chan uint64)
		go func() {
			_, id := tracebacks(false)[Goroutine()].creator()
			parent <- id
		}()
		return <-parent == Goroutine()
	},
	"the frames of a panic": func() (seen bool) {
		defer func() { seen = Panicking() && recover() != nil }()
		panic("self-test")
	},
}

// SelfTest returns the assumptions that do not hold in this Go runtime.
func SelfTest() (broken []string) {
	for name, holds := range assumptions {
		var done sync.WaitGroup
		held := false
		done.Go(func() {
			defer func() { _ = recover() }() // it has then not held
			held = holds()
		})
		if done.Wait(); !held {
			broken = append(broken, name)
		}
	}
	// Forcing a collection now could take seconds, so these report when the first one comes.
	runtime.SetFinalizer(new(*int), func(**int) { checkFinalizerRoot() })
	runtime.AddCleanup(new(*int), func(int) { checkFinalizerRoot() }, 0)
	return broken
}

var finalizerRootUnknown atomic.Bool

func checkFinalizerRoot() {
	if rootOf(Current().calls) != Finalizer {
		finalizerRootUnknown.Store(true)
	}
}

// LateSelfTest returns the assumptions that have turned out wrong since SelfTest.
func LateSelfTest() (broken []string) {
	if finalizerRootUnknown.Load() {
		broken = append(broken, "the root of a finalizer")
	}
	return broken
}
