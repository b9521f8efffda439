package stack

import (
	"encoding/binary"
	"runtime"
	"slices"
	"sync"
	"unsafe"
)

// SetsFinalizer reports whether one of the site's inner functions calls runtime.SetFinalizer or
// AddCleanup. The runtime does not tell which objects have one, so this reads the machine code.
// It serves only to choose advice.
func (s *Site) SetsFinalizer() bool {
	const searched = 32
	return slices.ContainsFunc(s.pcs[:min(len(s.pcs), searched)], func(pc uintptr) bool {
		f := runtime.FuncForPC(pc - 1)
		if f == nil || hasPrefix(f.Name(), "runtime.", "testing.") {
			return false
		}
		sets, known := setsFinalizer.Load(f.Entry())
		if !known {
			sets, _ = setsFinalizer.LoadOrStore(f.Entry(), callsSetFinalizer(f.Entry()))
		}
		return sets.(bool)
	})
}

var setsFinalizer sync.Map // by a function's entry

func callsSetFinalizer(entry uintptr) bool {
	inside := func(at uintptr) bool {
		f := runtime.FuncForPC(at)
		return f != nil && f.Entry() == entry
	}
	for at := entry; inside(at + 4); at++ {
		target := callTarget(at)
		if f := runtime.FuncForPC(target); f != nil && f.Entry() == target && hasPrefix(f.Name(), "runtime.SetFinalizer", "runtime.AddCleanup") {
			return true
		}
	}
	return false
}

// callTarget returns where the instruction at an address would call, or 0.
func callTarget(at uintptr) uintptr {
	switch code := *(**[5]byte)(unsafe.Pointer(&at)); {
	case runtime.GOARCH == "amd64" && code[0] == 0xe8:
		return at + 5 + uintptr(int32(binary.LittleEndian.Uint32(code[1:])))
	case runtime.GOARCH == "arm64" && at%4 == 0 && code[3]>>2 == 0x25:
		return at + uintptr(int32(binary.LittleEndian.Uint32(code[:]))<<6>>4)
	}
	return 0
}
