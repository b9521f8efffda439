//go:build linux && cgo

package hook

// #cgo nocallback gpumem_copy_record_nocallback
// #include "hook.h"
import "C"

import (
	"cmp"
	"errors"
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/stack"
)

// LearnGoCalls shows C what a call from Go looks like, so that it can tell where entering Go is safe.
// If it cannot tell that, goruntime.CgoCalls fails and every event is queued. It must come before Install.
func LearnGoCalls() error {
	record := C.uintptr_t(goruntime.RecordAddress())
	call := C.gpumem_learn_go_call(record)
	if runtime.FuncForPC(uintptr(call.return_pc)) == nil {
		return errors.New("the C unwinder does not reach the frame by which Go calls C")
	}
	nocallbackOffset := goruntime.VerifyCgoCalls(goruntime.CgoSample{
		ReturnPC:    uintptr(call.return_pc),
		HoldsRecord: call.holds_record != 0,
		CopyRecord:  func(nocallback bool) [goruntime.RecordBytes]byte { return copyRecord(record, nocallback) },
	})
	C.gpumem_set_record_offsets(C.uintptr_t(goruntime.IDOffset()), C.uintptr_t(nocallbackOffset))
	return nil
}

// copyRecord must run on the goroutine whose record it is, since the flag is set only during that one's call.
func copyRecord(record C.uintptr_t, nocallback bool) (bytes [goruntime.RecordBytes]byte) {
	to := (*C.uchar)(unsafe.Pointer(&bytes[0]))
	if nocallback {
		C.gpumem_copy_record_nocallback(record, to, goruntime.RecordBytes)
	} else {
		C.gpumem_copy_record(record, to, goruntime.RecordBytes)
	}
	return bytes
}

// Frames returns the C stack of an event, innermost first.
func Frames(id uintptr) (frames []stack.Address) {
	for id != 0 {
		f := C.gpumem_outermost_frame(C.uintptr_t(id))
		if f.file != nil {
			frames = append(frames, stack.Address{File: objectOf(f.file), Offset: uint64(f.pc - f.file.base)})
		}
		id = uintptr(f.inner)
	}
	slices.Reverse(frames)
	return frames
}

var objects sync.Map // from *C.gpumem_file to *stack.Object

func objectOf(file *C.gpumem_file) *stack.Object {
	object, known := objects.Load(file)
	if !known {
		path := C.GoString(file.path)
		fresh := &stack.Object{Path: cmp.Or(path, "/proc/self/exe"), Program: path == "", Stamp: int64(file.stamp)}
		object, _ = objects.LoadOrStore(file, fresh)
	}
	return object.(*stack.Object)
}
