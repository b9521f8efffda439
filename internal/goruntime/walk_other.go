//go:build !amd64

package goruntime

// On this architecture every stack comes from runtime.Callers, so nothing is assumed.

func walkStack([]uintptr, bool) []uintptr { return nil }
func walkAgrees() bool                    { return true }
func calibrateWalk([]Frame) bool          { return true }
