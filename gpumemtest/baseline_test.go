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

func TestEachOfManyChecksIsRecorded(t *testing.T) {
	const checks = 101 // so many that the last records wait to be written
	if kind := os.Getenv("KIND"); kind != "" {
		cudatest.Open(t)
		var tb testing.TB = t
		if kind == "unknown" {
			tb = struct{ hiddenTB }{t}
		}
		for range checks {
			gpumemtest.Run(tb, func() {}, gpumemtest.Baseline())
		}
		return
	}
	t.Parallel()
	for _, kind := range []string{"test", "unknown"} {
		cmd := cudatest.Command(t.Context(), t, want{Env: []string{"KIND=" + kind, "GPUMEM_UPDATE=1"}})
		cmd.Dir = t.TempDir()
		cudatest.Must(cmd.Output())
		equal(t, kind+" records", len(cudatest.Must((&baseline.Store{Dir: cmd.Dir}).Read())), checks)
	}
}

// hiddenTB is not exported, so gpumem cannot find the test behind it.
type hiddenTB testing.TB

func TestBaselineStaysInItsPackageAfterChdir(t *testing.T) {
	if elsewhere := os.Getenv("ELSEWHERE"); elsewhere != "" {
		t.Chdir(elsewhere)
		cudatest.Open(t)
		gpumemtest.Run(t, func() {}, gpumemtest.Baseline())
		return
	}
	t.Parallel()
	passesIn := func(dir, elsewhere string, env ...string) bool {
		cmd := cudatest.Command(t.Context(), t, want{Env: append(env, "ELSEWHERE="+elsewhere)})
		cmd.Dir = dir
		return cmd.Run() == nil
	}
	dir := t.TempDir()
	equal(t, "whether it records", passesIn(dir, t.TempDir(), "GPUMEM_UPDATE=1"), true)
	equal(t, "whether it finds the record", passesIn(dir, t.TempDir()), true)

	// An earlier release kept the file where the test went.
	other := t.TempDir()
	equal(t, "whether it takes another package's file", passesIn(other, dir), false)
	cudatest.Must(0, os.WriteFile(filepath.Join(other, "x_test.go"), []byte("func "+t.Name()), 0o666))
	equal(t, "whether it finds its own there", passesIn(other, dir), true)
}

func TestMeasureTakesNoBaseline(t *testing.T) {
	_, err := gpumemtest.Measure(func() {}, gpumemtest.Baseline())
	if err == nil || !strings.Contains(err.Error(), "use Run") {
		t.Errorf("the error is %v", err)
	}
}

// recordingTests are a user's tests. Pruning needs a run without -run, which this binary cannot give.
const recordingTests = `package model

import (
	"os"
	"strconv"
	"testing"

	"github.com/gpumem/gpumem/cudaglue"
	"github.com/gpumem/gpumem/gpumemtest"
)

var options = []gpumemtest.Option{gpumemtest.Baseline(), gpumemtest.Grace(0), gpumemtest.MaxPeak(64)}

func work(t *testing.T, gpu *cudaglue.Context) {
	p, _ := gpu.Alloc(int64(setting("BYTES")))
	gpu.Free(p)
	for range setting("STREAMS") {
		gpu.NewStream()
	}
	switch os.Getenv("END") {
	case "error":
		t.Error("wrong answer")
	case "skip":
		t.Skip("no data")
	}
}

func setting(name string) int {
	n, _ := strconv.Atoi(os.Getenv(name))
	return n
}

func TestModel(t *testing.T) {
	gpu := cudaglue.ForTest(t)
	t.Run("check", func(t *testing.T) {
		gpumemtest.Check(t, options...)
		work(t, gpu)
	})
	if os.Getenv("END") == "fatal" {
		t.Fatal("wrong answer")
	}
	if testing.Short() || os.Getenv("END") == "early" {
		return
	}
	t.Run("run", func(t *testing.T) {
		gpumemtest.Run(t, func() { work(t, gpu) }, options...)
	})
}
`

func TestUpdateChangesOnlyWhatASoundRunShows(t *testing.T) {
	t.Parallel()
	m := cudatest.NewModule(t, map[string]string{"model_test.go": recordingTests})
	output, status := m.Run(nil, "go", "test", "-c", "-o", "model.test")
	if status != 0 {
		t.Fatal(output)
	}
	run := func(t *testing.T, env string, wantStatus int, flags ...string) (output, record string) {
		t.Helper()
		output, status := m.Run(strings.Fields("BYTES=8 "+env), filepath.Join(m.Dir, "model.test"), flags...)
		if status != wantStatus {
			t.Fatalf("with %s, the status is %d, want %d:\n%s", env, status, wantStatus, output)
		}
		return output, string(cudatest.Must(os.ReadFile(filepath.Join(m.Dir, baseline.Name))))
	}
	_, original := run(t, "GPUMEM_UPDATE=1", 0)
	cudatest.Contains(t, original, `"TestModel/check" 1 sim peak 8`, `"TestModel/run" 1 sim peak 8`)

	for name, c := range map[string]struct {
		env    string
		flags  []string
		status int
	}{
		"a failed test is not recorded":   {env: "BYTES=16 END=error", status: 1},
		"a skipped test is not recorded":  {env: "BYTES=16 END=skip"},
		"a broken budget is not recorded": {env: "BYTES=65", status: 1},
		"a failure prunes nothing":        {env: "END=fatal", status: 1},
		"-run prunes nothing":             {flags: []string{"-test.run=TestModel/check"}},
		"-skip prunes nothing":            {flags: []string{"-test.skip=TestModel/run"}},
		"-short prunes nothing":           {flags: []string{"-test.short"}},
	} {
		t.Run(name, func(t *testing.T) {
			before := original
			if c.flags != nil {
				before += `"TestThatIsGone" 1 sim peak 8` + "\n"
			}
			m.Write(baseline.Name, before)
			_, record := run(t, "GPUMEM_UPDATE=1 "+c.env, c.status, c.flags...)
			equal(t, "the record", record, before)
		})
	}
	t.Run("a full run prunes a subtest that is gone", func(t *testing.T) {
		m.Write(baseline.Name, original)
		_, record := run(t, "GPUMEM_UPDATE=1 END=early", 0)
		kept, _, _ := strings.Cut(original, `"TestModel/run"`)
		equal(t, "the record", record, kept)
	})
	t.Run("leaked handles are recorded, and one more fails", func(t *testing.T) {
		run(t, "STREAMS=2 GPUMEM_UPDATE=1", 0)
		run(t, "STREAMS=2", 0)
		output, _ := run(t, "STREAMS=3", 1)
		cudatest.Contains(t, output, "- leaked-handles 2 in ", "+ leaked-handles 3 in ")
	})
}
