//go:build linux && cgo

package main

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// The exit statuses that the command promises.
const (
	clean = iota
	findings
	misuse
	nothingMeasured
	interrupted = 130
)

const library = `package model

import (
	"sync"

	"github.com/gpumem/gpumem/cudaglue"
)

var GPU = sync.OnceValue(func() *cudaglue.Context { c, _ := cudaglue.Open(0); return c })

func Alloc(n int64) cudaglue.Ptr { p, _ := GPU().Alloc(n); return p }
`

const tests = `package model

import (
	"os"
	"sync"
	"testing"
)

func TestMain(m *testing.M) { os.Exit(m.Run()) }
func TestNoGPU(*testing.T) {}
func TestClean(_ *testing.T) { GPU().Free(Alloc(4096)) }
func TestLeak(t *testing.T) {
	t.Parallel()
	t.Run("a", func(t *testing.T) {
		if t.Parallel(); t.Name() == "TestLeak/a" {
			GPU().Alloc(100)
		}
	})
}

var cache sync.Once
func TestCache(t *testing.T) { cache.Do(func() { GPU().Alloc(2048) }) }
func TestCalled(t *testing.T) { TestClean(t); t.Run("sub", TestClean) }
`

var simulated = []string{"GPUMEM_DEVICE=sim"}

type project struct {
	cudatest.Module
	t    *testing.T
	tool string
}

func newProject(t *testing.T, files map[string]string) project {
	t.Parallel()
	files["model.go"] = library
	return project{cudatest.NewModule(t, files), t, buildTool(t)}
}

var toolFolder string

func TestMain(m *testing.M) {
	toolFolder = cudatest.Must(os.MkdirTemp("", "it's a tool")) // go test has to be given its path in quotes
	m.Run()
	_ = os.RemoveAll(toolFolder) // it is only a temporary folder
}

var builtTool = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-o", toolFolder, ".").CombinedOutput()
})

func buildTool(t *testing.T) (path string) {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip(err)
	}
	if output, err := builtTool(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return filepath.Join(toolFolder, "gpumem")
}

func (p project) expect(want int, env, command []string, says ...string) string {
	p.t.Helper()
	output, status := p.Run(append(slices.Clip(env), simulated...), command[0], command[1:]...)
	if status != want {
		p.t.Errorf("%q ended with %d, want %d", command, status, want)
		cudatest.Show(p.t, output)
	}
	cudatest.Contains(p.t, output, says...)
	return output
}

func (p project) test(want int, args string, says ...string) string {
	p.t.Helper()
	return p.expect(want, nil, append([]string{p.tool, "test"}, strings.Fields(args)...), says...)
}

func (p project) recorded() string {
	return string(cudatest.Must(os.ReadFile(filepath.Join(p.Dir, baseline.Name))))
}

func TestEachTestGetsItsVerdictAndUpdateIsARatchet(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": tests})
	p.test(findings, "./... -v",
		"PASS: TestNoGPU", "PASS: TestClean", "PASS: TestCalled", "PASS: TestCache", "FAIL: TestLeak",
		"5 tests (simulated): 1 with findings",
		"100 B in 1 allocation  model.TestLeak.func1  model_test.go:16\n      in model.TestLeak",
		"Kept to the end, 2 KiB in all:\n  2 KiB in 1 allocation", "Largest peaks:\n  4 KiB")
	p.test(clean, "-run Cache|Clean -count 2 -ldflags=-X=a.b=c")
	p.test(findings, "-cover model.go model_test.go", "model_test.go:16")
	p.test(nothingMeasured, "-run NoGPU", "no test used the GPU")

	verdicts := map[string]string{}
	for line := range strings.Lines(p.test(findings, "-json")) {
		var event struct{ Action, Test string }
		if json.Unmarshal([]byte(line), &event) == nil && event.Action != "output" {
			verdicts[event.Test] += event.Action + " "
		}
	}
	if verdicts["TestCache"] != "run pass " || verdicts["TestLeak"] != "run pause cont pass run fail " {
		t.Errorf("the events are %q", verdicts)
	}

	p.test(clean, "-update")
	const record = "gpumem baseline 2\n" +
		"\"TestLeak\" 0 sim leaked-allocs \"TestLeak.func\" 1\n" +
		"\"TestLeak\" 0 sim leaked-bytes \"TestLeak.func\" 100\n" +
		"\"package\" 0 sim kept-bytes 2048\n" +
		"\"package\" 0 sim kept-handles 0\n" +
		"\"package\" 0 sim kept-bytes \"TestCache.func\" 2048\n"
	if got := p.recorded(); got != record {
		t.Errorf("the record is\n%s", got)
	}
	p.Write("model_test.go", "\n\n"+tests)
	p.test(clean, "", "Known leaks:\n  100 B")
	p.Write("model_test.go", strings.Replace(tests, "(100)", "(101)", 1))
	p.test(findings, "", "a known leak grew: its record is leaked-bytes 100 B")
	p.Write("model_test.go", strings.Replace(tests, "GPU().Alloc(100)", "", 1))
	p.test(clean, "", "fixed or smaller")
	p.Write("model_test.go", strings.ReplaceAll(tests, "TestLeak", "TestRenamed"))
	p.test(clean, "-update")
	if strings.Contains(p.recorded(), "TestLeak") {
		t.Errorf("the record is\n%s", p.recorded())
	}
}

func TestCompiledBinaryChecksByItself(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": tests})
	p.test(clean, "-c -o model.test")
	binary := filepath.Join(p.Dir, "model.test")
	p.expect(1, nil, []string{binary}, "FAIL: TestLeak", "1 with findings", "Kept to the end")
	p.expect(0, []string{"GPUMEM_UPDATE=1"}, []string{binary})
	p.expect(0, nil, []string{binary}, "Known leaks")

	p.test(clean, "-o saved.test")
	p.expect(0, nil, []string{filepath.Join(p.Dir, "saved.test")}, "Known leaks")
}

func TestTagsVendoringAndMisuse(t *testing.T) {
	p := newProject(t, map[string]string{
		"model_test.go":    "//go:build gpu\n\n" + tests,
		"broken/a_test.go": "package a\nfunc TestA(",
	})
	p.test(misuse, "./broken", "a_test.go:2")
	p.test(misuse, "-run", "needs a value")
	p.test(misuse, "-c -update", "GPUMEM_UPDATE=1")
	p.expect(misuse, nil, []string{p.tool, "tset"}, "usage")
	p.test(nothingMeasured, ".")
	p.Write("broken/a_test.go", "package a")
	alone := []string{"GOWORK=off"}
	p.expect(misuse, alone, []string{p.tool, "test"}, "go get -tool")
	p.Write("go.sum", string(cudatest.Must(os.ReadFile("../../go.sum"))))
	replace := "-replace=github.com/gpumem/gpumem=" + cudatest.Must(filepath.Abs("../.."))
	p.expect(0, alone, []string{"go", "mod", "edit", "-tool=github.com/gpumem/gpumem/cmd/gpumem", replace})
	p.expect(0, alone, strings.Fields("go build -mod=mod tool"))
	p.expect(0, alone, strings.Fields("go mod vendor"))
	p.expect(findings, alone, strings.Fields("go tool gpumem test -tags gpu ."), "model_test.go:18")
}

func TestInterruptLeavesNothing(t *testing.T) {
	const waits = "package model\nimport \"testing\"\nfunc TestWaits(t *testing.T) { select {} }"
	p := newProject(t, map[string]string{"model_test.go": waits})
	temporary := t.TempDir()
	cmd := exec.CommandContext(t.Context(), p.tool, "test", "-v", "-timeout=60s")
	cmd.Dir, cmd.Env = p.Dir, append(os.Environ(), "TMPDIR="+temporary, "GOWORK=", "GOFLAGS=")
	lines := bufio.NewScanner(cudatest.Must(cmd.StdoutPipe()))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	for lines.Scan() {
		if strings.Contains(lines.Text(), "RUN") {
			_ = cmd.Process.Signal(os.Interrupt) // the status shows whether it arrived
		}
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != interrupted || len(cudatest.Must(os.ReadDir(temporary))) > 0 {
		t.Errorf("it ended with %v, and left %v", err, cudatest.Must(os.ReadDir(temporary)))
	}
}
