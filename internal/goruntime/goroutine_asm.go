//go:build amd64 || arm64

package goruntime

// goroutineWord reads the runtime's record of the calling goroutine.
func goroutineWord(offset uintptr) uint64

func goroutineAddress() uintptr
