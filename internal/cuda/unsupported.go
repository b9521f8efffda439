//go:build !linux || !cgo

package cuda

import (
	"errors"
	"fmt"
	"runtime"
)

// Supported returns why this build cannot reach a driver, or nil.
func Supported() error {
	if runtime.GOOS != "linux" {
		return fmt.Errorf("gpumem reaches CUDA only on Linux, and this is %s; run the test on Linux", runtime.GOOS)
	}
	return errors.New("this binary was built without cgo; install a C compiler and set CGO_ENABLED=1")
}

func invoke(*request, bool) (result uintptr, out Reply, late bool) { return NotSupported, out, false }

func dlopen(string, bool) (uintptr, error) { return 0, Supported() }

func dlsym(uintptr, string) uintptr { return 0 }

// FileOf returns the path of the shared library that holds an address, or "".
func FileOf(uintptr) string { return "" }
