//go:build !amd64 && !arm64

package goruntime

// goroutineWord matches no id here, so Goroutine takes the printed one.
func goroutineWord(uintptr) uint64 { return 0 }

func goroutineAddress() uintptr { return 0 }
