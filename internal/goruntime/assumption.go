// Package goruntime holds every use of Go that Go does not promise: the text of tracebacks, the names
// that the compiler gives to functions, the private fields of package testing, and their like.
//
// Each is an [Assumption], declared beside the code that relies on it, and tested in the user's own process.
// A new Go can break one at any time, and that must cost only what depends on it. So each function here
// has a safe answer for that case, such as "this test may be parallel", which can add a doubt and never
// hides a leak. Where there is no safe answer, the table in check/assumptions.go says which figures are in doubt.
//
// A self-test must not call the functions that ask whether its own assumption holds. It tests the
// unexported ones beneath them.
package goruntime

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Assumption is one thing that gpumem relies on and Go does not promise.
type Assumption struct {
	Name string // it completes "gpumem relies on ..."
	Cost string // what is lost without it; "" if that is only speed

	// selfTest runs at first use, on a new goroutine, and a panic is a failure.
	// It is nil if the assumption can be tested only at the place that uses it.
	selfTest func() bool
	// lateTest arranges a test for the next garbage collection, since forcing one could take seconds.
	// It copies the variables that it needs: nothing orders its finalizer with a test that changes them.
	lateTest func(fail func())

	tested sync.Once
	state  atomic.Int32
}

// The states of an assumption.
const (
	untested = iota
	holding
	failed
)

// Assumptions lists them all, in the order of the table in docs/how-it-works.md.
var Assumptions = []*Assumption{
	GoroutineIDs, HeapStaysPut,
	Labels, Creators, GoroutineList, GoroutineRoots, LiteralNames,
	FinalizerCounts, FinalizerRoots, PanicFrames,
	CgoCalls, CgoFrames, GoroutineRecord,
	ParallelFlag, TestParents, TestPauses, SubtestList, SkipFlag, CleanupList, SubtestNames,
	FuzzWorkerFlag, TestLog, BubbleClock, AllocsPerRunCode,
	GoroutineCounts, FramePointers, CallbackFrames,
}

// Holds reports whether the assumption has passed its tests so far.
// Each driver call asks several times, so the usual answer takes one load, which the compiler inlines.
func (a *Assumption) Holds() bool { return a.state.Load() == holding || a.holdsOnceTested() }

func (a *Assumption) holdsOnceTested() bool {
	a.tested.Do(a.test)
	return a.state.Load() == holding
}

// Fail records that the assumption does not hold, for the rest of the process's life.
func (a *Assumption) Fail() { a.state.Store(failed) }

func (a *Assumption) test() {
	if a.selfTest != nil && !passes(a.selfTest) {
		a.Fail()
	}
	if a.lateTest != nil {
		a.lateTest(a.Fail)
	}
	a.state.CompareAndSwap(untested, holding)
}

func passes(selfTest func() bool) (passed bool) {
	runtime.LockOSThread() // the wait must not move the caller off the thread that has its CUDA context
	defer runtime.UnlockOSThread()
	onNewGoroutine(func() {
		defer func() { _ = recover() }() // passed then stays false
		passed = selfTest()
	})
	return passed
}

func onNewGoroutine(f func()) {
	var done sync.WaitGroup
	done.Go(f)
	done.Wait()
}

// Broken returns the assumptions that do not hold. The first call runs all self-tests.
func Broken() (broken []*Assumption) {
	for _, a := range Assumptions {
		if !a.Holds() {
			broken = append(broken, a)
		}
	}
	return broken
}
