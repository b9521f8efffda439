//go:build linux && cgo

package cost

// #include "calls.h"
import "C"

// Each returns the driver's result, or for an allocation its address and 0 on failure.

func allocate(function, bytes, stream uintptr) uintptr {
	return uintptr(C.cost_allocate(C.uintptr_t(function), C.uintptr_t(bytes), C.uintptr_t(stream)))
}

func release(function, address, stream uintptr) int {
	return int(C.cost_release(C.uintptr_t(function), C.uintptr_t(address), C.uintptr_t(stream)))
}

func launch(function, kernel, stream uintptr) int {
	return int(C.cost_launch(C.uintptr_t(function), C.uintptr_t(kernel), C.uintptr_t(stream)))
}

func copyWithin(function, buffer, stream uintptr) int {
	return int(C.cost_copy(C.uintptr_t(function), C.uintptr_t(buffer), C.uintptr_t(stream)))
}

func readFree(function uintptr) int { return int(C.cost_read_free(C.uintptr_t(function))) }

// emptyCallback returns a CUPTI callback that does nothing, or that only enters Go at each call's return.
func emptyCallback(entersGo bool) uintptr {
	if entersGo {
		return uintptr(C.cost_go_callback())
	}
	return uintptr(C.cost_empty_callback())
}

//export costEnteredGo
func costEnteredGo() {}
