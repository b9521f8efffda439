//go:build linux && cgo

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// delicate passes go test, and would notice much that a wrapper could do.
const delicate = `package model

import (
	"fmt"
	"iter"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
)

var once sync.Once

func TestCache(t *testing.T) {
	defer goleak.VerifyNone(t)
	once.Do(func() { Alloc(8) })
	t.Log("the log")
}

func TestCoroutine(t *testing.T) {
	next, stop := iter.Pull(slices.Values([]int{1}))
	elsewhere(func() { next(); stop() })
}

func elsewhere(f func()) { var done sync.WaitGroup; done.Go(f); done.Wait() }

func TestChild(t *testing.T) {
	if os.Getenv("CHILD") != "" {
		return
	}
	cmd := exec.Command(os.Args[0], "-test.run=Child")
	cmd.Env = []string{"CHILD=1"}
	if out, err := cmd.CombinedOutput(); err != nil || string(out) != "PASS\n" && testing.CoverMode() == "" {
		t.Errorf("%v: %q", err, out)
	}
}

func TestEnvironment(t *testing.T) {
	fmt.Println(slices.DeleteFunc(os.Environ(), func(v string) bool { return !strings.HasPrefix(v, "GPUM") && !strings.HasPrefix(v, "GOTMP") }))
}

func Example() {
	fmt.Println("once")
	// Output: once
}
`

func TestRunIsGoTests(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": delicate})
	timeless := regexp.MustCompile(`\d\.\d+s`)
	outputOf := func(program, profile string) string {
		output := p.expect(clean, nil, []string{program, "test", "-v", "-count=2", "-coverprofile=" + profile})
		output, _, _ = strings.Cut(output, "\ngpumem: 4 tests")
		return timeless.ReplaceAllString(output, "") + string(cudatest.Must(os.ReadFile(filepath.Join(p.Dir, profile))))
	}
	if got, want := outputOf(p.tool, "ours"), outputOf("go", "theirs"); got != want {
		t.Errorf("the output and the coverage are\n%s\nwant\n%s", got, want)
	}
	p.test(clean, "-c -o model.test")
	p.expect(clean, nil, []string{filepath.Join(p.Dir, "model.test")}, "4 tests")
}

func TestSetUpOfCUDAInTestMainComesFirst(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import ("os"; "testing")
func TestMain(m *testing.M) { os.Setenv("GPUMEM_CUPTI", "off"); m.Run() }
func TestClean(t *testing.T) { GPU() }`})
	p.test(clean, "", "gauge mode")

	const setsByName = `package model
import ("os"; "testing"; "example.com/model/names")
func TestMain(m *testing.M) { os.Setenv(names.Variable, "off"); m.Run() }
func TestClean(t *testing.T) { GPU() }`
	p.Write("model_test.go", setsByName)
	p.Write("names/names.go", `package names; const Variable = "GPUMEM_CUPTI"`)
	p.test(clean, "", "gauge mode")
	p.Write("names/names.go", `package names; const Variable = "CUDA" + "_ORDER"`)
	p.test(clean, "", "set a CUDA_ variable after the trace had started")
}

func TestTestMainMayStartTheBinaryAgain(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import ("os"; "os/exec"; "syscall"; "testing")
func TestMain(m *testing.M) {
	how := os.Getenv("HOW")
	os.Unsetenv("HOW")
	switch how {
	case "exec": syscall.Exec(os.Args[0], os.Args, os.Environ())
	case "bare": syscall.Exec(os.Args[0], os.Args, []string{"GPUMEM_DEVICE=sim"})
	case "child", "both":
		cmd := exec.Command(os.Args[0], os.Args[1:]...)
		cmd.Stdout = os.Stdout
		cmd.Run()
		if how == "child" { os.Exit(cmd.ProcessState.ExitCode()) }
		leaks = false
	}
	m.Run()
}
var leaks = true
func TestLeak(t *testing.T) { if GPU(); leaks { Alloc(8) } }`})
	command := []string{p.tool, "test"}
	p.expect(findings, []string{"HOW=exec"}, command, "FAIL: TestLeak", "repeated 8 times")
	p.expect(findings, []string{"HOW=child"}, command, "FAIL: TestLeak", "repeated 8 times")
	p.expect(nothingMeasured, []string{"HOW=both"}, command, "in several processes")
	p.expect(nothingMeasured, []string{"HOW=bare"}, command, "no test was seen to run")
}

func TestSuiteThatOnlySkipsHasMeasuredNothing(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import "testing"
func init() { GPU() }
func TestSkips(t *testing.T) { t.SkipNow() }`})
	p.test(nothingMeasured, "")
}

func TestHangUpStaysIgnoredAndStreamedOutputIsNotAwaited(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import ("os"; "os/exec"; "os/signal"; "syscall"; "testing")
func TestDaemon(t *testing.T) {
	if GPU(); !signal.Ignored(syscall.SIGHUP) { t.Error("a hang-up would end it") }
	cmd := exec.Command("sleep", "8")
	cmd.Stderr = os.Stderr
	cmd.Start()
}`})
	p.expect(clean, nil, []string{"nohup", p.tool, "test", "-timeout=20s"}, "PASS\nok")
	p.expect(findings, nil, []string{"nohup", p.tool, "test", "-timeout=20s", "."}, "Test I/O incomplete")
}

func TestOwnChecksKeepTheirVerdictsAndAreInTheSummary(t *testing.T) {
	const imports = `import ("sync"; "testing"; "example.com/model"; . "github.com/gpumem/gpumem/gpumemtest"); var once sync.Once`
	p := newProject(t, map[string]string{
		"own/a_test.go": "package own\n" + imports + `
func TestOwn(t *testing.T) { t.Run("a", func(t *testing.T) { Check(t, Grace(0)); model.Alloc(1) }) }
func TestBeside(t *testing.T) { model.Alloc(2); Run(t, func() {}) }
func TestPermits(t *testing.T) { Check(t, MaxLeak(4)); model.Alloc(4) }
func TestWarm(t *testing.T) { var once sync.Once; Run(t, func() { once.Do(func() { model.Alloc(8) }) }, Warmup(1)) }
func TestFreesTwice(t *testing.T) { p := model.Alloc(1); model.GPU().Free(p); model.GPU().Free(p) }`,
		"whole/a_test.go": "package whole\n" + imports + `
func TestMain(m *testing.M) { CheckMain(m, Grace(0), IgnoreLeak("example.com/model/whole.TestIgnored")) }
func TestIgnored(t *testing.T) { model.Alloc(16) }
func TestCache(t *testing.T) { once.Do(func() { model.Alloc(32) }) }`,
	})
	p.test(findings, "./own ./whole", "7 tests (simulated): 3 with findings, 0 not measured; 7 used the GPU",
		"FAIL: TestOwn", "FAIL: TestBeside", "FAIL: TestCache", "Leaks, largest first:\n  35 B in 3 allocations",
		"Known leaks:\n  20 B in 2", "Kept to the end, 8 B", "it is a second free")
	p.test(clean, "./whole -run=Ignored")
}

func TestWhatInitAndTestMainLeaveIsListed(t *testing.T) {
	const source = `package model_test
import ("os"; "testing"; "example.com/model")
func exit(status int) { os.Exit(status) }
func TestMain(m *testing.M) { model.Alloc(2); p := model.Alloc(4); status := m.Run(); model.GPU().Free(p); os.Exit(status) }
func TestLeak(t *testing.T) { model.Alloc(8) }`
	p := newProject(t, map[string]string{"init.go": "package model\nvar _ = Alloc(1)", "model_test.go": source})
	p.test(findings, "", "FAIL: TestLeak", "Kept to the end, 3 B in all")
	p.Write("model_test.go", strings.Replace(source, "Free(p); os.Exit", "Free(p); exit", 1))
	p.test(findings, "-count=2", "FAIL: TestLeak", "Kept to the end, 7 B in all") // no hook sees that exit
	omits(t, p.test(nothingMeasured, "-run=None"), "Could not measure")
}

const withRunner = `package model
import ("bufio"; "fmt"; "os"; "os/exec"; "testing"; "time")
func start(role string) *exec.Cmd {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "ROLE="+role)
	out, _ := cmd.StdoutPipe()
	cmd.Start()
	bufio.NewReader(out).ReadString('\n')
	return cmd
}
func init() {
	switch os.Getenv("ROLE") {
	case "launcher": start("runner"); os.Exit(0)
	case "runner": Alloc(8 << 20); fmt.Println(); time.Sleep(time.Minute); os.Exit(0)
	case "idle": fmt.Println(); time.Sleep(5 * time.Second); os.Exit(0)
	}
}
func TestOrphan(t *testing.T) { start("launcher").Wait() }
func TestEnded(t *testing.T) { GPU(); start("runner").Process.Kill() }
func TestIdle(t *testing.T) { start("idle") }`

func TestRunnerThatOutlivesTheTestsIsAFindingAndIsLeftAlone(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": withRunner})
	p.test(clean, "-skip=Orphan")
	output := p.test(findings, "-run=Orphan", "MiB of GPU memory when they ended", "1 package as a whole")
	pid := regexp.MustCompile(`process (\d+), which`).FindStringSubmatch(output)
	if pid == nil {
		t.FailNow()
	}
	state := cudatest.Must(os.ReadFile("/proc/" + pid[1] + "/status"))
	if err := syscall.Kill(cudatest.Must(strconv.Atoi(pid[1])), syscall.SIGKILL); err != nil || strings.Contains(string(state), "zombie") {
		t.Errorf("the runner had ended: %v", err)
	}
}

func TestDeathIsToldWithItsTest(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import ("os"; "syscall"; "testing")
func TestFirst(t *testing.T) { GPU() }
func TestKilled(t *testing.T) { syscall.Kill(os.Getpid(), syscall.SIGKILL); select {} }
func TestHangs(t *testing.T) { select {} }
func TestNoGPU(t *testing.T) {}`})
	p.test(findings, "", "the test binary died in TestKilled (signal: killed)")
	p.test(findings, "-run=Hangs -timeout=100ms", "test timed out after 100ms", "died in TestHangs")

	p.test(clean, "-c -o model.test")
	binary := filepath.Join(p.Dir, "model.test")
	p.expect(findings, nil, []string{binary}, "died in TestKilled")
	p.expect(nothingMeasured, nil, []string{binary, "-test.run=NoGPU"}, "no test used the GPU")
	p.expect(misuse, nil, []string{binary, "-nonsense"})
	omits(t, p.expect(clean, nil, []string{binary, "-test.list=."}, "TestFirst"), "gpumem")
}

func TestCgoIsTurnedOnIfThereIsACompiler(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import ("os"; "testing")
func TestLeak(t *testing.T) { if Alloc(8); os.Getenv("CGO_ENABLED") != "0" { t.Error("its environment has changed") } }`})
	command := []string{p.tool, "test"}
	p.expect(findings, []string{"CGO_ENABLED=0"}, command, "built with CGO_ENABLED=1", "leaked 8 B")
	p.expect(misuse, []string{"CGO_ENABLED=0", "CC=no-such-cc"}, command, "install gcc or clang")
}

func TestUsersExecAndArtifactsKeepTheirMeaning(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import ("os"; "testing")
func TestLeak(t *testing.T) { if os.Getenv("WRAPPED") != "" { Alloc(8) } }`})
	p.expect(findings, nil, []string{p.tool, "test", "-artifacts", "-exec", "env WRAPPED=1"}, "repeated 8 times", "gpumem.svg")
	if charts, _ := filepath.Glob(filepath.Join(p.Dir, "_artifacts/*/gpumem.svg")); len(charts) != 1 {
		t.Errorf("the charts are %q", charts)
	}
	p.expect(nothingMeasured, nil, []string{p.tool, "test", "-exec", "env -i"}, "have -exec pass it on")
}
