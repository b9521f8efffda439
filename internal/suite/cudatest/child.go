package cudatest

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/render"
)

const childVariable = "CUDATEST_CHILD"

func inChild() bool { return os.Getenv(childVariable) != "" }

// Want is how to run a test in a child process, and how it must end.
type Want struct {
	Env, Flags []string
	Under      []string // a command that runs the test binary

	Status      string // PASS, FAIL or SKIP
	Exit        int    // if it is not what Status implies
	Says, Omits []string
	Then        func(t *testing.T, output string)
}

// Child runs body as the test t of a new process, in parallel with other children.
// The child gets this process's device, but a GPU without GPUMEM_DEVICE=gpu.
func Child(t *testing.T, want Want, body func(*testing.T)) {
	t.Helper()
	if inChild() {
		body(t)
		return
	}
	if why := cuda.Supported(); why != nil {
		t.Skip(render.Doubt(why))
	}
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Second)
	defer cancel()
	cmd := Command(ctx, t, want)
	raw, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	output := string(raw)
	defer func() {
		if t.Failed() {
			t.Logf("the child's output:\n%s", quoted(output))
		}
	}()
	if want.Exit == 0 && want.Status == "FAIL" {
		want.Exit = 1
	}
	if exit := cmd.ProcessState.ExitCode(); exit != want.Exit {
		t.Errorf("the child's exit status is %d, want %d", exit, want.Exit)
	}
	Contains(t, output, append(slices.Clip(want.Says), "--- "+want.Status+": "+t.Name()+" ")...)
	for _, text := range want.Omits {
		if strings.Contains(output, text) {
			t.Errorf("the output has %q", text)
		}
	}
	if want.Then != nil {
		want.Then(t, output)
	}
}

// Command returns the command that runs the test t, and no other, in a child process.
func Command(ctx context.Context, t testing.TB, want Want) *exec.Cmd {
	binary, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	args := slices.Concat(want.Under, []string{binary, "-test.v", "-test.run=" + pattern}, want.Flags)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = append(os.Environ(), childVariable+"=1", "GORACE=atexit_sleep_ms=0")
	if strings.EqualFold(strings.TrimSpace(os.Getenv("GPUMEM_DEVICE")), "gpu") {
		cmd.Env = append(cmd.Env, "GPUMEM_DEVICE=")
	}
	cmd.Env = append(cmd.Env, want.Env...)
	cmd.WaitDelay = time.Second
	return cmd
}

// Contains fails the test unless the text has every part.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, quoted(text[:min(len(text), 2000)]))
		}
	}
}

// Show is a Want's Then that logs the child's output.
func Show(t *testing.T, output string) { t.Log(quoted(output)) }

// quoted keeps a child's results from being taken for this process's.
func quoted(output string) string {
	return strings.NewReplacer("--- ", "... ", "=== ", "... ").Replace(output)
}
