//go:build linux && cgo

package cuda

// #cgo LDFLAGS: -ldl -lpthread
// #include "call.h"
import "C"

import (
	"errors"

	"github.com/gpumem/gpumem/internal/doubt"
)

// Supported returns why this build cannot reach a driver, or nil.
func Supported() *doubt.Doubt { return nil }

func invoke(r *request, onHelper bool) (result uintptr, out Reply, late bool) {
	c := C.gpumem_request{function: C.uintptr_t(r.function), context: C.uintptr_t(r.context)}
	if s := r.switcher; s != nil {
		c.switcher = C.gpumem_switcher{
			current: C.uintptr_t(s.current), push: C.uintptr_t(s.push),
			pop: C.uintptr_t(s.pop), capture_mode: C.uintptr_t(s.captureMode),
		}
	}
	for i, a := range r.args {
		c.arg[i] = C.uintptr_t(a)
	}
	var reply C.gpumem_reply
	if onHelper {
		reply = C.gpumem_call_on_helper(c)
	} else {
		reply = C.gpumem_call(c)
	}
	for i := range out {
		out[i] = uintptr(reply.out[i])
	}
	return uintptr(reply.result), out, reply.late != 0
}

func dlopen(path string, onlyIfLoaded bool) (uintptr, error) {
	var flag C.int
	if onlyIfLoaded {
		flag = 1
	}
	o := C.gpumem_dlopen(cString(path), flag)
	if o.handle == nil {
		return 0, errors.New(C.GoString(&o.error[0]))
	}
	return uintptr(o.handle), nil
}

func dlsym(handle uintptr, name string) uintptr {
	return uintptr(C.gpumem_dlsym(C.uintptr_t(handle), cString(name)))
}

// FileOf returns the path of the shared library that holds an address, or "".
func FileOf(address uintptr) string { return C.GoString(C.gpumem_file_of(C.uintptr_t(address))) }

func cString(s string) *C.char { return At[C.char](&append([]byte(s), 0)[0]) }
