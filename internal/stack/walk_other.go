//go:build !amd64

package stack

func framePointers(*[MaxDepth]uintptr) []uintptr { return nil }

// Calibrate reports false: on this architecture every stack comes from runtime.Callers.
func Calibrate() bool { return false }
