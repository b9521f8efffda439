//go:build linux && cgo

package hook

// #include "hook.h"
import "C"

// This is Go's side of the protocols in the comment of package trace.

// Raise turns a switch on until Lower. It also wakes the callbacks that sleep.
func (s Switch) Raise() { C.gpumem_move_switch(C.int(s), 1) }

// Lower undoes one Raise.
func (s Switch) Lower() { C.gpumem_move_switch(C.int(s), -1) }

// EnterGate waits until no Gated call is under way, and then holds them back. It reports whether it got in.
func EnterGate() bool { return C.gpumem_gate_enter() != 0 }

// LeaveGate follows an EnterGate that got in.
func LeaveGate() { C.gpumem_gate_leave() }

// LockLaunches holds launches back, if SerialLaunches is on. It reports whether it got the lock.
func LockLaunches() bool { return C.gpumem_launches_lock() != 0 }

// UnlockLaunches follows a LockLaunches that got the lock.
func UnlockLaunches() { C.gpumem_launches_unlock() }

// BeginQuiet waits until no call that MovesPools is under way, and then holds them back until End.
func BeginQuiet() Quiet { return Quiet(C.gpumem_quiet_begin()) }

// End reports whether it was quiet throughout, which it is not if either side gave up waiting.
func (q Quiet) End() (wasQuiet bool) { return C.gpumem_quiet_end(C.uint64_t(q)) != 0 }

// BeginQuery reports whether the handles of a queued event are surely alive. It
// holds back the calls that would end them until EndQuery, which must follow either way.
func BeginQuery(then Endings) (alive bool) { return C.gpumem_query_begin(C.uint64_t(then)) != 0 }

// EndQuery follows BeginQuery.
func EndQuery() { C.gpumem_query_end() }

// LetDetailsSleep gives Detail callbacks the means to switch themselves off: the address of cuptiEnableCallback.
func LetDetailsSleep(enable, subscriber uintptr) {
	C.gpumem_details_start(C.uintptr_t(enable), C.uintptr_t(subscriber))
}

// WakeDetails switches them all on again. While DetailSleeps equals its result, no launch or copy has gone unseen.
func WakeDetails() (sleeps uint64) { return uint64(C.gpumem_details_wake()) }

// DetailSleeps returns how often one has switched itself off.
func DetailSleeps() uint64 { return uint64(C.gpumem_detail_sleeps()) }
