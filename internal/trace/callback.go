//go:build linux && cgo

package trace

// #cgo CFLAGS: -fasynchronous-unwind-tables
// #cgo LDFLAGS: -ldl -lpthread
// #include "callback.h"
import "C"

import (
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/stack"
)

// The Go and C flags must agree: any difference makes one of these indexes invalid.
var _ = [1]struct{}{}[(native^C.GPUMEM_NATIVE)|(releases^C.GPUMEM_RELEASES)|(gated^C.GPUMEM_GATED)|
	(capturing^C.GPUMEM_CAPTURING)|(fallible^C.GPUMEM_FALLIBLE)|(launches^C.GPUMEM_LAUNCHES)|
	(loads^C.GPUMEM_LOADS)|(heartbeat^C.GPUMEM_HEARTBEAT)|(detail^C.GPUMEM_DETAIL)|(begins^C.GPUMEM_BEGINS)|(ends^C.GPUMEM_ENDS)|
	(pooling^C.GPUMEM_POOLING)]
var _ = [1]struct{}{}[(modeOurs^C.GPUMEM_OURS)|(modeOursFailing^C.GPUMEM_OURS_FAILING)|(modeCalibrating^C.GPUMEM_CALIBRATING)|
	(switchCaptures^C.GPUMEM_CAPTURES)|(switchInjections^C.GPUMEM_INJECTIONS)|(switchSerialisers^C.GPUMEM_SERIALISERS)|
	(switchDetails^C.GPUMEM_DETAILS)|(switchLockstep^C.GPUMEM_LOCKSTEP)|(maxIDs^C.GPUMEM_IDS)]

//export gpumemEvent
func gpumemEvent(e *C.gpumem_event) C.int {
	t := active.Load()
	t.CatchUp()
	return t.take(e, e.question != 0)
}

//export gpumemCatchUp
func gpumemCatchUp() { active.Load().CatchUp() }

//export gpumemCalibrate
func gpumemCalibrate() { goruntime.TestCallback() }

// take handles an event, and for a question returns whether the call is to fail.
func (t *Tracer) take(e *C.gpumem_event, question bool) C.int {
	defer t.survive()
	c := call{
		result: int(e.result), injected: e.injected != 0, queued: e.queued != 0, endings: uint64(e.endings),
		params: uintptr(e.params), symbol: uintptr(e.symbol), native: uintptr(e.native), thread: uintptr(e.thread),
	}
	if c.Context, c.Tick = uintptr(e.context), uint64(e.tick); c.queued {
		c.Who, c.Device = stack.Who{Goroutine: uint64(e.goroutine), NotCurrent: true}, int(e.device)
	}
	if e.domain != cuda.DomainDriver {
		t.notified(&c, notice{int(e.domain), int(e.id), int(e.size), e.ours != 0, e.loading != 0})
	} else if c.row = t.rows[e.id]; !question {
		t.returned(&c)
		t.sampleFootprints(&c)
	} else if t.shouldFail(&c) {
		return 1
	}
	return 0
}

// CatchUp implements source.Source.
func (t *Tracer) CatchUp() {
	if atomic.LoadInt64((*int64)(&C.gpumem_backlog)) == 0 {
		return
	}
	t.catchingUp.Lock()
	defer t.catchingUp.Unlock()
	for e := C.gpumem_dequeue_all(); e != nil; {
		next, answer := e.next, C.int(0)
		if question := atomic.LoadInt32((*int32)(&e.question)) != 0; !question || C.gpumem_claim(e) != 0 {
			answer = t.take(e, question)
		} else {
			t.missedInjection()
		}
		C.gpumem_done(e, answer)
		e = next
	}
}

func watch(id int, r *row) {
	f := C.gpumem_function{flags: C.unsigned(r.flags()), params_bytes: C.unsigned(r.paramsBytes())}
	for i, p := range r.pointers() {
		f.pointers[i] = C.gpumem_pointer{C.uint16_t(p.offset), C.uint16_t(p.bytes), C.uint16_t(p.countOffset), C.uint16_t(p.countBytes), C.uint16_t(p.inner)}
	}
	C.gpumem_watch(C.uint32_t(id), f)
}

func callbackAddress(deviceOf uintptr) uintptr {
	C.gpumem_queue_start(C.uintptr_t(deviceOf))
	return uintptr(C.gpumem_callback_address())
}

func startDetails(enable, subscriber uintptr) {
	C.gpumem_detail_start(C.uintptr_t(enable), C.uintptr_t(subscriber))
}

func setThreadMode(mode int) int   { return int(C.gpumem_set_thread_mode(C.int(mode))) }
func turnSwitch(which, by int)     { C.gpumem_switch(C.int(which), C.int(by)) }
func wakeDetails() uint64          { return uint64(C.gpumem_detail_wake()) }
func detailSleeps() uint64         { return uint64(C.gpumem_detail_sleeps()) }
func heartbeats() uint64           { return uint64(C.gpumem_heartbeats()) }
func lostEvents() bool             { return C.gpumem_lost() != 0 }
func beginAsk(endings uint64) bool { return C.gpumem_ask_begin(C.uint64_t(endings)) != 0 }
func endAsk()                      { C.gpumem_ask_end() }
func enterGate() bool              { return C.gpumem_gate_enter() != 0 }
func leaveGate()                   { C.gpumem_gate_leave() }
func takeTurn() bool               { return C.gpumem_turn_take() != 0 }
func giveTurn()                    { C.gpumem_turn_give() }

func beginStill() uint64         { return uint64(C.gpumem_still_begin()) }
func endStill(begun uint64) bool { return C.gpumem_still_end(C.uint64_t(begun)) != 0 }
