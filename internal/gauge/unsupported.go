//go:build !linux || !cgo

package gauge

// NVML returns nil: this build loads no driver, so nothing is ever read.
func NVML() Monitor { return nil }
