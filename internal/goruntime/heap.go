package goruntime

import (
	"runtime"
	"unsafe"
)

// HeapStaysPut is that a garbage collection does not move objects. cuda.Pins gives their addresses to C.
var HeapStaysPut = &Assumption{
	Name: "a heap that does not move",
	Cost: "nothing can be measured",
	lateTest: func(fail func()) {
		object := new(*int)
		locate := addressOf
		before := locate(object)
		runtime.SetFinalizer(object, func(survivor **int) {
			if locate(survivor) != before {
				fail()
			}
		})
	},
}

// addressOf is a variable for the tests.
var addressOf = func(object **int) uintptr { return uintptr(unsafe.Pointer(object)) }
