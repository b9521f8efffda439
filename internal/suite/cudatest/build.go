package cudatest

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gpumem/gpumem/internal/cuda"
)

// Compile returns the path of a new shared library, or skips the test if there is no such compiler.
func Compile(t testing.TB, name, compiler string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(compiler); err != nil {
		t.Skip(err)
	}
	path := filepath.Join(t.TempDir(), name)
	cmd := exec.Command(compiler, append([]string{"-shared", "-o", path}, args...)...)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", compiler, err, output)
	}
	return path
}

// Build compiles a shared library and loads it.
func Build(t testing.TB, name, compiler string, args ...string) *cuda.Library {
	t.Helper()
	library, err := cuda.Open(Compile(t, name, compiler, args...))
	if err != nil {
		t.Fatal(err)
	}
	return library
}

// Must is for a call that cannot fail unless the test's own set-up is broken.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
