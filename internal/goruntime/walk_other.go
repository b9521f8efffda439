//go:build !amd64

package goruntime

// On this architecture every stack comes from runtime.Callers, so nothing is assumed.

// HashStack returns 0, as it does wherever the stack cannot be walked.
func HashStack(bool) uint64 { return 0 }

func walkAgrees() bool           { return true }
func calibrateWalk([]Frame) bool { return true }
