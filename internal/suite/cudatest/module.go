package cudatest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// Module is a user's module beside this checkout, on the simulator.
type Module struct {
	Dir string
	t   *testing.T
}

// NewModule writes the files of the module example.com/model, or skips the test if there is no go command.
func NewModule(t *testing.T, files map[string]string) Module {
	t.Helper()
	m := Module{t.TempDir(), t}
	m.Write("go.mod", "module example.com/model\ngo 1.26.0\n")
	m.Write("go.work", "go 1.26.0\nuse .\nuse "+strconv.Quote(checkout(t))+"\n")
	for name, text := range files {
		m.Write(name, text)
	}
	return m
}

// Write writes a file of the module.
func (m Module) Write(name, text string) {
	path := filepath.Join(m.Dir, name)
	Must(0, os.MkdirAll(filepath.Dir(path), 0o777))
	Must(0, os.WriteFile(path, []byte(text), 0o666))
}

// Run runs a command there, and returns its output and exit status.
func (m Module) Run(env []string, name string, args ...string) (output string, status int) {
	cmd := exec.CommandContext(m.t.Context(), name, args...)
	cmd.Dir = m.Dir
	workspace := filepath.Join(m.Dir, "go.work")
	cmd.Env = append(os.Environ(), "GPUMEM_DEVICE=sim", "GPUMEM_CUPTI=", "GOFLAGS=", "GOWORK="+workspace)
	cmd.Env = append(cmd.Env, env...)
	raw, _ := cmd.CombinedOutput() // the status tells
	return quoted(string(raw)), cmd.ProcessState.ExitCode()
}

func checkout(t *testing.T) string {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		t.Skip(err)
	}
	return strings.TrimSpace(string(root))
}

// SharedSimulator builds the simulator as libcuda, and returns the environment in which a module links it.
func SharedSimulator(t *testing.T) (env []string) {
	sources := Must(filepath.Glob(filepath.Join(checkout(t), "internal/simcuda/*.c")))
	flags := []string{"-fPIC", "-DSIMCUDA_SHARED", "-Wl,-soname,libcuda.so.1", "-lpthread"}
	path := Compile(t, "libcuda.so.1", "cc", append(sources, flags...)...)
	Must(0, os.Symlink(path, strings.TrimSuffix(path, ".1")))
	return []string{"LIBRARY_PATH=" + filepath.Dir(path), "LD_LIBRARY_PATH=" + filepath.Dir(path)}
}
