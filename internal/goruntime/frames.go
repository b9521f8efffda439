package goruntime

import (
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// Frame is a call of a Go function.
type Frame struct {
	Function string
	File     string
	Line     int
}

// Frames resolves return addresses, innermost first.
func Frames(pcs []uintptr) (frames []Frame) {
	rest := runtime.CallersFrames(pcs)
	for more := len(pcs) > 0; more; {
		var f runtime.Frame
		f, more = rest.Next()
		frames = append(frames, Frame{f.Function, f.File, f.Line})
	}
	return frames
}

// shallowStack returns the caller's frames. It is for self-tests, whose stacks are short.
func shallowStack() []Frame {
	var pcs [64]uintptr
	return Frames(pcs[:runtime.Callers(2, pcs[:])])
}

func callerName() string { return shallowStack()[1].Function }

func nameOf(function any) string {
	return runtime.FuncForPC(reflect.ValueOf(function).Pointer()).Name()
}

func hasPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// goroutineExit is the last frame of every whole stack.
const goroutineExit = "runtime.goexit"

// Go's private functions that gpumem knows by name. They are variables for the tests.
var (
	waitGroupRunner = "sync.(*WaitGroup).Go"
	finalizerRunner = "runtime.runFinalizers"
	cleanupRunner   = "runtime.runCleanups"
	panicker        = "runtime.gopanic"
)

// Root is what a goroutine was started to do.
type Root uint8

// The roots that matter for whose a call is.
const (
	OtherRoot     Root = iota
	TestRoot           // a test's, benchmark's or fuzz target's own goroutine
	FinalizerRoot      // the runtime's finalizer or cleanup runner
)

// GoroutineRoots is that a stack ends with the function that its goroutine was started with.
var GoroutineRoots = &Assumption{
	Name: "the root of a goroutine",
	Cost: "the work of other tests and of finalizers counts as strays",
	selfTest: func() bool {
		return strings.HasPrefix(rootFunction(shallowStack()), waitGroupRunner) &&
			runsTest(nameOf((*testing.T).Deadline))
	},
}

// FinalizerRoots is that finalizers and cleanups run beneath functions that we know by name.
var FinalizerRoots = &Assumption{
	Name: "the root of a finalizer",
	Cost: "ExplicitFree cannot be measured",
	lateTest: func(fail func()) {
		expect := func(runner string) {
			if rootFunction(shallowStack()) != runner {
				fail()
			}
		}
		finalizer, cleanup := finalizerRunner, cleanupRunner
		runtime.SetFinalizer(new(*int), func(**int) { expect(finalizer) })
		runtime.AddCleanup(new(*int), expect, cleanup)
	},
}

// RootOf returns the root of a goroutine from its whole stack.
func RootOf(frames []Frame) Root {
	name := rootFunction(frames)
	switch {
	case !GoroutineRoots.Holds():
		return OtherRoot
	case name == finalizerRunner, name == cleanupRunner:
		return FinalizerRoot
	case runsTest(name):
		return TestRoot
	}
	return OtherRoot
}

func rootFunction(frames []Frame) string {
	if n := len(frames); n >= 2 && frames[n-1].Function == goroutineExit {
		return frames[n-2].Function
	}
	return ""
}

const benchmarkWorker = "testing.(*B).RunParallel"

// runsTest reports whether a goroutine that starts with this function, or that it creates, is a test's own.
func runsTest(function string) bool {
	return strings.HasPrefix(function, "testing.") && !strings.HasPrefix(function, benchmarkWorker)
}

// PanicFrames is that a deferred call can tell by its stack that it runs beneath a panic.
var PanicFrames = &Assumption{
	Name: "the frames of a panic",
	Cost: "a test that panics is judged all the same",
	selfTest: func() (seen bool) {
		defer func() { seen = beneathPanic() && recover() != nil }()
		panic("self-test")
	},
}

// Panicking reports whether the caller, a cleanup function, runs beneath a panic. testing.TB does not tell.
func Panicking() bool { return PanicFrames.Holds() && beneathPanic() }

// StillPanicking is Panicking, unless a deferred call has since ended the goroutine, as t.Skip does after a recover.
func StillPanicking() bool {
	frames := shallowStack()
	nearest := slices.IndexFunc(frames, func(f Frame) bool {
		return f.Function == panicker || f.Function == "runtime.Goexit"
	})
	return PanicFrames.Holds() && nearest >= 0 && frames[nearest].Function == panicker
}

func beneathPanic() bool {
	return slices.ContainsFunc(shallowStack(), func(f Frame) bool { return f.Function == panicker })
}
