package stack

import (
	"bytes"
	"runtime"
	"strconv"
	"sync"
)

// Goroutine returns the caller's goroutine id, which is never reused.
func Goroutine() uint64 {
	if offset := idOffset(); offset != 0 {
		return goroutineWord(offset)
	}
	return printedID()
}

// GoroutineRecord returns the address of the runtime's record of the caller, and the offset of its id there, or zeros.
func GoroutineRecord() (address, offset uintptr) {
	if idOffset() == 0 {
		return 0, 0
	}
	return goroutineAddress(), idOffset()
}

// printedID is the documented way to the id, and takes microseconds.
func printedID() uint64 {
	var text [64]byte
	return parseID(text[:runtime.Stack(text[:], false)])
}

func parseID(traceback []byte) uint64 {
	rest, _ := bytes.CutPrefix(traceback, []byte("goroutine "))
	digits, _, _ := bytes.Cut(rest, []byte(" "))
	id, err := strconv.ParseUint(string(digits), 10, 64)
	if err != nil {
		return 0
	}
	return id
}

// idOffset is the one place in the runtime's record of a goroutine that holds the
// printed id for several goroutines, or 0 if there is no such place.
var idOffset = sync.OnceValue(func() uintptr {
	const searched, samples = 256, 3 // the record is far larger than this
	var matches [searched / 8]int
	for range samples {
		var done sync.WaitGroup
		done.Go(func() {
			id := printedID()
			for i := range matches {
				if id != 0 && goroutineWord(uintptr(i)*8) == id {
					matches[i]++
				}
			}
		})
		done.Wait()
	}
	var offset uintptr
	for i, n := range matches {
		if n == samples && offset != 0 {
			return 0
		} else if n == samples {
			offset = uintptr(i) * 8
		}
	}
	return offset
})
