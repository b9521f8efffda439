//go:build !linux || !cgo

package cuda

import (
	"errors"
	"runtime"

	"github.com/gpumem/gpumem/internal/doubt"
)

// Supported returns why this build cannot reach a driver, or nil.
func Supported() *doubt.Doubt {
	if runtime.GOOS != "linux" {
		return &doubt.Doubt{Cause: doubt.NotLinux, Names: []string{runtime.GOOS}}
	}
	return doubt.Of(doubt.NoCgo)
}

func invoke(*request, bool) (result uintptr, out Reply, late bool) { return NotSupported, out, false }

func dlopen(string, bool) (uintptr, error) { return 0, errors.ErrUnsupported }

func dlsym(uintptr, string) uintptr { return 0 }

// FileOf returns the path of the shared library that holds an address, or "".
func FileOf(uintptr) string { return "" }
