package gpumemtest_test

import (
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// inMidCall runs meanwhile when a driver call on another thread has had its effect and not yet returned.
func inMidCall(g *cudatest.GPU, meanwhile func(), name string, args ...uintptr) {
	bare, returned := g.In(0), make(chan struct{})
	go func() {
		defer close(returned)
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		bare.Call("cuCtxPushCurrent_v2", g.Context)
		defer bare.Make("cuCtxPopCurrent_v2")
		bare.Call("simHoldNextCall")
		bare.Call(name, args...)
	}()
	for bare.Make("simIsHeld") == 0 {
		runtime.Gosched()
	}
	meanwhile()
	bare.Call("simLetGo")
	<-returned
}

func TestFreeNeverSettlesWhatTookItsAddressMeanwhile(t *testing.T) {
	g := cudatest.OnlySimulated(t)
	host := cudatest.Ref(g, new([64]byte))
	register := func(bytes uintptr) { g.Call("cuMemHostRegister_v2", host, bytes, 0) }
	fails(t, measure(t, func() {
		register(10)
		inMidCall(g, func() { register(20) }, "cuMemHostUnregister", host)
	}), "leaked 20 B in 1 allocation")
	g.Call("cuMemHostUnregister", host)
}

// soon reports whether something happens within a time that is far more than it needs if nothing holds it back.
func soon(happened *atomic.Bool) bool {
	time.Sleep(50 * time.Millisecond)
	return happened.Load()
}

func TestNoCaptureBeginsWhileWeUseTheDriver(t *testing.T) {
	g := cudatest.Open(t)
	stream, done := g.Stream(), make(chan struct{})
	var began atomic.Bool
	g.Source.EachDevice(func(_ cuda.Context, device int, _ []uintptr) {
		if device == 0 {
			go func() { g.Call("cuGraphDestroy", g.Capture(stream, func() { began.Store(true) })); close(done) }()
			equal(t, "whether the capture began", soon(&began), false)
		}
	})
	<-done
}

func TestWeWaitForACaptureThatIsBeginning(t *testing.T) {
	g := cudatest.OnlySimulated(t)
	stream, done := g.Stream(), make(chan struct{})
	var waited atomic.Bool
	inMidCall(g, func() {
		go func() { defer close(done); gpumemtest.TakeSnapshot(t); waited.Store(true) }()
		equal(t, "whether we waited for the device", soon(&waited), false)
	}, "cuStreamBeginCapture_v2", stream, cuda.CaptureRelaxed)
	<-done
	g.Call("cuGraphDestroy", g.Call("cuStreamEndCapture", stream, cuda.Out))
}
