//go:build linux && cgo

package trace

// #cgo LDFLAGS: -ldl -lpthread
// #include "callback.h"
import "C"

import (
	"cmp"
	"slices"
	"sync"

	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/symbols"
)

// The Go and C flags must agree: any difference makes one of these indexes invalid.
var _ = [1]struct{}{}[(native^C.GPUMEM_NATIVE)|(releases^C.GPUMEM_RELEASES)|(gated^C.GPUMEM_GATED)|
	(capturing^C.GPUMEM_CAPTURING)|(fallible^C.GPUMEM_FALLIBLE)|(launches^C.GPUMEM_LAUNCHES)|
	(loads^C.GPUMEM_LOADS)|(heartbeat^C.GPUMEM_HEARTBEAT)]
var _ = [1]struct{}{}[(modeOurs^C.GPUMEM_OURS)|(modeOursFailing^C.GPUMEM_OURS_FAILING)|(modeCalibrating^C.GPUMEM_CALIBRATING)|
	(switchCaptures^C.GPUMEM_CAPTURES)|(switchInjections^C.GPUMEM_INJECTIONS)|(switchSerialisers^C.GPUMEM_SERIALISERS)|
	(maxIDs^C.GPUMEM_IDS)]

func (c *call) fill(e *C.gpumem_event) {
	c.result, c.injected = int(e.result), e.injected != 0
	c.params, c.symbol, c.native, c.thread = uintptr(e.params), uintptr(e.symbol), uintptr(e.native), uintptr(e.thread)
	c.Context, c.Tick = uintptr(e.context), uint64(e.tick)
}

//export gpumemReturned
func gpumemReturned(e *C.gpumem_event) {
	t := active.Load()
	defer t.survive()
	c := call{row: t.rows[e.id]}
	c.fill(e)
	t.returned(&c)
}

//export gpumemShouldFail
func gpumemShouldFail(e *C.gpumem_event) C.int {
	t := active.Load()
	defer t.survive()
	c := call{row: t.rows[e.id]}
	c.fill(e)
	if t.shouldFail(&c) {
		return 1
	}
	return 0
}

//export gpumemNotified
func gpumemNotified(domain C.int, id C.uint32_t, data C.uintptr_t, ours, asked C.int) {
	t := active.Load()
	defer t.survive()
	t.notified(int(domain), int(id), uintptr(data), ours != 0, asked != 0)
}

//export gpumemCalibrate
func gpumemCalibrate() { stack.Calibrate() }

func callbackAddress() uintptr   { return uintptr(C.gpumem_callback_address()) }
func watch(id int, f flags)      { C.gpumem_watch(C.uint32_t(id), C.unsigned(f)) }
func setThreadMode(mode int) int { return int(C.gpumem_set_thread_mode(C.int(mode))) }
func turnSwitch(which, by int)   { C.gpumem_switch(C.int(which), C.int(by)) }
func heartbeats() uint64         { return uint64(C.gpumem_heartbeats()) }
func enterGate() bool            { return C.gpumem_gate_enter() != 0 }
func leaveGate()                 { C.gpumem_gate_leave() }
func takeTurn() bool             { return C.gpumem_turn_take() != 0 }
func giveTurn()                  { C.gpumem_turn_give() }

var files sync.Map // from *C.gpumem_file to *symbols.File

// nativeFrames returns a C stack, innermost first.
func nativeFrames(id uintptr) (frames []stack.Address) {
	for id != 0 {
		f := C.gpumem_native_frame(C.uintptr_t(id))
		if id = uintptr(f.inner); f.file == nil {
			continue
		}
		file, known := files.Load(f.file)
		if !known {
			path := C.GoString(f.file.path)
			file, _ = files.LoadOrStore(f.file, &symbols.File{Path: cmp.Or(path, "/proc/self/exe"), Program: path == "", Stamp: int64(f.file.stamp)})
		}
		frames = append(frames, stack.Address{File: file.(*symbols.File), Offset: uint64(f.pc - f.file.base)})
	}
	slices.Reverse(frames)
	return frames
}
