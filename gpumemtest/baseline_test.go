//go:build linux && cgo

package gpumemtest_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestBaseline(t *testing.T) {
	if size, err := strconv.Atoi(os.Getenv("SIZE")); err == nil {
		g := cudatest.Open(t)
		leak, _ := strconv.Atoi(os.Getenv("LEAK"))
		t.Run("it's <odd> $(name)", func(t *testing.T) {
			gpumemtest.Check(t, gpumemtest.Baseline(), gpumemtest.Grace(0))
			g.Free(g.Alloc(uintptr(size)))
			if leak > 0 {
				g.Alloc(uintptr(leak))
			}
		})
		gpumemtest.Run(t, func() {}, gpumemtest.Baseline())
		return
	}
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, baseline.Name)
	run := func(env string, passes bool, says ...string) {
		t.Helper()
		cmd := cudatest.Command(t.Context(), t, want{Env: strings.Fields(env)})
		cmd.Dir = dir
		output, err := cmd.CombinedOutput()
		if (err == nil) != passes {
			t.Errorf("with %s: %v", env, err)
			cudatest.Show(t, string(output))
		}
		cudatest.Contains(t, string(output), says...)
	}
	write := func(text string) {
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	run("SIZE=1024", false, "no record in testdata/gpumem.baseline", "GPUMEM_UPDATE=1 go test -run '^TestBaseline$'")
	run("SIZE=1024 GPUMEM_UPDATE=1 GPUMEM_CUPTI=off", true, "nothing was recorded")
	if _, err := os.Stat(path); err == nil {
		t.Error("gauge mode recorded figures")
	}
	run("SIZE=1024 GPUMEM_UPDATE=yes", false, "set it to 1")
	run("SIZE=1024 LEAK=8 GPUMEM_UPDATE=1", true)
	run("SIZE=1024 LEAK=8", true, "known leaks")
	run("SIZE=2048 LEAK=8", false, "grew past its baseline", "- peak 1 KiB", "+ peak 2 KiB", "baseline_test.go:")
	run("SIZE=1000 LEAK=9", false, "- leaked-bytes 8 B", "+ leaked-bytes 9 B")
	run("SIZE=512", true, "shrank", "+ peak 512 B", "+ leaked-bytes 0 B")

	text := string(cudatest.Must(os.ReadFile(path)))
	write(strings.NewReplacer(" sim ", " gpu ", " gpu ", " sim ").Replace(text))
	run("SIZE=1024 LEAK=8", false, "is not held against")
	write("=======\n" + text)
	run("SIZE=1024 GPUMEM_UPDATE=1", false, "gpumem.baseline:1: this is a merge conflict")
}

func TestMeasureTakesNoBaseline(t *testing.T) {
	if _, err := gpumemtest.Measure(func() {}, gpumemtest.Baseline()); err == nil || !strings.Contains(err.Error(), "use Run") {
		t.Errorf("the error is %v", err)
	}
}
