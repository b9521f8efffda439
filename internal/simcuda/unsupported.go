//go:build !linux || !cgo

package simcuda

// Lookup returns 0: this build has no simulated device.
func Lookup() uintptr { return 0 }
