package cudatest

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/render"
)

// Main is a TestMain that calls Prepare and runs the tests.
func Main(m *testing.M) {
	Prepare()
	os.Exit(m.Run())
}

// Prepare makes the tests use the GPU if there is one that can be traced,
// and else the simulator, unless GPUMEM_DEVICE chooses. Call it in TestMain.
func Prepare() {
	if inChild() {
		return // its parent chose its environment
	}
	err := check.PreferGPU()
	if err == nil && os.Getenv("GPUMEM_DEVICE") == "" {
		if d, _ := check.OpenDevice(); d != nil && d.Fallback != nil && !d.Fallback.Is(doubt.CUPTIOff) {
			err = restartOnSimulator(render.Doubt(d.Fallback))
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, check.Explain(err))
		os.Exit(1)
	}
}

// restartOnSimulator replaces the process, since one that has used the real driver cannot change over.
func restartOnSimulator(why string) error {
	fmt.Fprintln(os.Stderr, "testing on the simulator:", why)
	binary, err := os.Executable()
	err = errors.Join(err, os.Setenv("GPUMEM_DEVICE", "sim"))
	if err != nil {
		return err
	}
	return syscall.Exec(binary, os.Args, os.Environ())
}
