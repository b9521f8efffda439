//go:build linux && cgo

package cudatest

// #include <stdint.h>
// void cudatest_call_back(uintptr_t handle, int on_new_thread);
import "C"

import "runtime/cgo"

// FromC has C call f, on the caller's thread or on a new native one, and waits for it.
func FromC(onNewThread bool, f func()) {
	handle := cgo.NewHandle(f)
	defer handle.Delete()
	var flag C.int
	if onNewThread {
		flag = 1
	}
	C.cudatest_call_back(C.uintptr_t(handle), flag)
}

//export cudatestCalledBack
func cudatestCalledBack(handle C.uintptr_t) { cgo.Handle(handle).Value().(func())() }
