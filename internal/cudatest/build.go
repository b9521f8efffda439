package cudatest

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gpumem/gpumem/internal/cuda"
)

// Build compiles and loads a shared library, or skips the test if there is no such compiler.
func Build(t testing.TB, name, compiler string, args ...string) *cuda.Library {
	t.Helper()
	if _, err := exec.LookPath(compiler); err != nil {
		t.Skip(err)
	}
	path := filepath.Join(t.TempDir(), name)
	if output, err := exec.Command(compiler, append([]string{"-shared", "-o", path}, args...)...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", compiler, err, output)
	}
	library, err := cuda.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	return library
}
