//go:build !amd64

package stack

func framePointers(*[MaxDepth]uintptr, bool) []uintptr { return nil }

// Calibrate does nothing: on this architecture every stack comes from runtime.Callers.
func Calibrate() {}
