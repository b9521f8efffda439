//go:build linux && cgo

package trace

// #cgo nocallback gpumem_copy_goroutine_nocallback
// #include "callback.h"
import "C"

import (
	"cmp"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/stack"
)

// learnCgo shows the C side what a call from Go looks like, so that it can tell where entering Go is safe.
func learnCgo() error {
	record, idOffset := goruntime.RecordAddress(), goruntime.IDOffset()
	pc := uintptr(C.gpumem_native_start(C.uintptr_t(record), C.uintptr_t(idOffset)))
	if f := runtime.FuncForPC(pc); f == nil || !strings.HasPrefix(f.Name(), "runtime.asmcgocall") {
		return errors.New("the C unwinder does not reach the frame by which Go calls C")
	}
	if record != 0 {
		C.gpumem_set_nocallback_offset(C.uintptr_t(nocallbackOffset(record)))
	}
	return nil
}

// nocallbackOffset is the one byte of a goroutine's record that is set just during a "#cgo nocallback" call, or 0.
func nocallbackOffset(record uintptr) (offset int) {
	const samples = 4
	var plain, marked [C.GPUMEM_GOROUTINE_BYTES]C.uchar
	var matches [len(plain)]int
	for range samples {
		C.gpumem_copy_goroutine(C.uintptr_t(record), &plain[0])
		C.gpumem_copy_goroutine_nocallback(C.uintptr_t(record), &marked[0])
		for i := range plain {
			if plain[i] == 0 && marked[i] == 1 && i >= 128 { // before that come addresses, which differ anyway
				matches[i]++
			}
		}
	}
	for i, n := range matches {
		if n == samples && offset != 0 {
			return 0
		} else if n == samples {
			offset = i
		}
	}
	return offset
}

var files sync.Map // from *C.gpumem_file to *stack.File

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
			file, _ = files.LoadOrStore(f.file, &stack.Object{Path: cmp.Or(path, "/proc/self/exe"), Program: path == "", Stamp: int64(f.file.stamp)})
		}
		frames = append(frames, stack.Address{File: file.(*stack.Object), Offset: uint64(f.pc - f.file.base)})
	}
	slices.Reverse(frames)
	return frames
}
