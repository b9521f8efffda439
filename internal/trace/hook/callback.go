//go:build linux && cgo

package hook

// #cgo CFLAGS: -fasynchronous-unwind-tables -fexceptions -ftls-model=initial-exec
// #cgo LDFLAGS: -ldl -lpthread
// #include "hook.h"
import "C"

import (
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/gpumem/gpumem/internal/goruntime"
)

var (
	handler    atomic.Pointer[Handler]
	catchingUp sync.Mutex // keeps queued events in their order
)

// Install returns the address of the callback, for cuptiSubscribe. deviceOf is that of cuptiGetDeviceId.
func Install(h Handler, deviceOf uintptr) (callback uintptr) {
	handler.Store(&h)
	tellPoolPatterns()
	C.gpumem_queue_start(C.uintptr_t(deviceOf))
	return uintptr(C.gpumem_callback_address())
}

// Watch describes a driver function. It must come before its callback is enabled.
func Watch(id int, f Function) {
	function := C.gpumem_function{flags: C.unsigned(f.Flags), params_bytes: C.unsigned(f.ParamsBytes)}
	for i, p := range f.Pointers {
		function.pointers[i] = C.gpumem_pointer{
			offset:       C.uint16_t(p.Offset),
			bytes:        C.uint16_t(p.Bytes),
			count_offset: C.uint16_t(p.CountOffset),
			count_bytes:  C.uint16_t(p.CountBytes),
			nested:       C.uint16_t(cBool(p.Nested)),
		}
	}
	C.gpumem_watch(C.uint32_t(id), function)
}

func cBool(b bool) C.int {
	if b {
		return 1
	}
	return 0
}

//export gpumemEvent
func gpumemEvent(e *C.gpumem_event) (answer C.int) {
	CatchUp() // what is queued happened earlier
	return cBool((*handler.Load()).Handle(eventOf(e)))
}

//export gpumemCatchUp
func gpumemCatchUp() { CatchUp() }

//export gpumemCalibrate
func gpumemCalibrate() { goruntime.VerifyCallback() }

// eventOf views C's event as Go's. A copy of it would take a twentieth of the time that an event costs.
func eventOf(e *C.gpumem_event) *Event { return (*Event)(unsafe.Pointer(e)) }

// CatchUp hands the queued events to the handler. When it returns, all that were queued before it have been handled.
func CatchUp() {
	if atomic.LoadInt64((*int64)(&C.gpumem_backlog)) != 0 {
		handleBacklog()
	}
}

func handleBacklog() {
	catchingUp.Lock()
	defer catchingUp.Unlock()
	for q := C.gpumem_dequeue_all(); q != nil; {
		next := q.next // q is freed below
		C.gpumem_done(q, handleQueued(q))
		q = next
	}
}

func handleQueued(q *C.gpumem_queued) (answer C.int) {
	h, e := *handler.Load(), eventOf(&q.event)
	wasAbandoned := e.IsQuestion() && C.gpumem_claim(q) == 0
	if wasAbandoned {
		h.MissedQuestion()
		return 0
	}
	return cBool(h.Handle(e))
}

// LostEvents reports whether the queue has ever been full. From then on it takes no event.
func LostEvents() bool { return C.gpumem_lost_events() != 0 }

// Heartbeats returns how many callbacks of Heartbeat functions there have been, in any mode.
func Heartbeats() uint64 { return uint64(C.gpumem_heartbeats()) }

// InMode runs f on one thread, which is in a mode meanwhile.
func InMode(mode Mode, f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	previous := C.gpumem_set_mode(C.int(mode))
	defer func() { C.gpumem_set_mode(previous) }()
	f()
}

// SeeRealCard returns the address of a C function after which its thread's calls that TellMemory ask no question.
// It is for the helper thread, which is in no mode, and for whose reply Go waits.
func SeeRealCard() uintptr { return uintptr(C.gpumem_see_real_card_address()) }

// Calibrate has package goruntime test the frames of a callback, which heartbeat must cause.
func Calibrate(heartbeat func()) {
	if !goruntime.CgoCalls.Holds() {
		return // no callback will enter Go
	}
	runtime.LockOSThread() // the wait must not move the caller off the thread that has its CUDA context
	defer runtime.UnlockOSThread()
	var done sync.WaitGroup
	done.Go(func() { InMode(calibrating, heartbeat) }) // the tests need a shallow stack, and the caller's may be deep
	done.Wait()
}
