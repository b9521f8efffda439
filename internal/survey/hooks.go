package survey

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	_ "unsafe" // for go:linkname

	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/ledger"
)

// This file is where a test binary learns its role. The code that the overlay adds reaches
// the hooks by go:linkname, so that they are no API. Without a role they do nothing.

// role is the run's part, or a repeat's.
type role interface {
	// begin is called at the start of a test, and reports whether the test is to be left out.
	begin(t *testing.T, id testID, mayHold bool) (leaveOut bool)
	// exit is called when TestMain ends.
	exit()
}

// self is this process, if it is a supervisor's child.
var self struct {
	role    role // nil in any other, such as one that a test has started
	order   order
	journal *os.File
	running sync.Map // has the *testing.T of each top-level test

	// firstContext is what init or TestMain left current. Some suites count on each test starting on that thread.
	firstContext cuda.Context
	firstTest    sync.Once

	startedWith *string // the cudaVariables, if the trace has started CUDA before init
}

// The package under test imports this one, so its own initialisation comes later.
func init() {
	path := takeOrder()
	if path == "" && compiled != "" && !isSupervised() {
		os.Exit(superviseSelf())
	}
	if path == "" {
		return
	}
	if err := obey(path); err != nil {
		fmt.Fprintln(os.Stderr, "gpumem: this run is not measured:", err)
	}
}

// takeOrder returns the path of this process's order, or "".
//
// A TestMain may start the binary again to run the tests, as when it has set LD_LIBRARY_PATH. So the variable
// stays until the first test begins, and until then the order is also for a process with the same arguments.
func takeOrder() (path string) {
	path, forArgs, isPassedOn := strings.Cut(os.Getenv(orderVariable), "\n")
	if path == "" {
		return ""
	}
	args := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", os.Args[1:])))
	isOfATest := len(stillRunning(readJournal(filepath.Join(filepath.Dir(path), journalName)))) > 0
	if isPassedOn && (forArgs != args || isOfATest) {
		_ = os.Unsetenv(orderVariable) // the name is valid
		return ""
	}
	_ = os.Setenv(orderVariable, path+"\n"+args) // likewise
	return path
}

func obey(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, &self.order); err != nil {
		return err
	}
	const appending = os.O_WRONLY | os.O_CREATE | os.O_APPEND
	self.journal, err = os.OpenFile(filepath.Join(self.order.Folder, journalName), appending, 0o666)
	if err != nil {
		return err
	}
	write(event{Package: packagePath()})

	ledger.Process().Record()
	if len(self.order.Suspects) == 0 {
		self.role = newRecorder()
	} else {
		self.role = newRepeater()
	}
	if !slices.Contains(self.order.TraceLate, packagePath()) {
		_, _ = check.OpenDevice() // each test reports the error
		self.startedWith = new(cudaVariables())
	}
	runtime.GC() // or our garbage would make the program's first collection, and its finalizers, come earlier
	return nil
}

func cudaVariables() string {
	all := slices.DeleteFunc(os.Environ(), func(v string) bool { return !strings.HasPrefix(v, "CUDA_") })
	slices.Sort(all)
	return strings.Join(all, " ")
}

func packagePath() string {
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Path == "" {
		return strings.TrimSuffix(filepath.Base(os.Args[0]), ".test")
	}
	return strings.TrimSuffix(info.Path, ".test")
}

// write adds to the journal. If that fails the ending is missing, which the supervisor reports.
func write(e event) { _ = json.NewEncoder(self.journal).Encode(e) }

var _, _, _ = testHook, mainHook, exitHook

// testHook is the first statement of each test. mayHold says that it is harmless to hold the test on its thread.
//
//go:linkname testHook
func testHook(t *testing.T, name string, external, mayHold bool) (leaveOut bool) {
	if self.role == nil || t == nil || t.Name() != name {
		return false
	}
	if _, calledByItself := self.running.LoadOrStore(t, true); calledByItself {
		return false
	}
	defer check.KeepThread()()
	self.firstTest.Do(beforeFirstTest)
	t.Cleanup(func() { self.running.Delete(t) })
	return self.role.begin(t, testID{name, external}, mayHold)
}

func beforeFirstTest() {
	_ = os.Unsetenv(orderVariable) // the name is valid
	// A context that a later test finds is an earlier test's.
	self.firstContext = cmp.Or(check.CurrentContext(), self.firstContext)
}

// mainHook is the first statement of TestMain, which defers the result.
//
//go:linkname mainHook
func mainHook() (atReturn func()) {
	if self.role != nil {
		self.firstContext = check.CurrentContext()
	}
	return func() {
		if !goruntime.Panicking() {
			BeforeExit(0)
		}
	}
}

// exitHook is around the argument of each os.Exit in TestMain.
//
//go:linkname exitHook
func exitHook(status int) int { return BeforeExit(status) }

// BeforeExit tells the command that TestMain is about to exit. It returns the status.
func BeforeExit(status int) int {
	if self.role != nil {
		self.role.exit()
	}
	return status
}

// holdThread keeps a test on its thread until release is called, if that thread has a context.
// Tracing makes the scheduler likelier to move a goroutine, and the test would then lose that context.
func holdThread(mayHold bool) (release func()) {
	if mayHold && check.CurrentContext() != 0 {
		return check.KeepThread()
	}
	return func() {}
}

// placeOfSkip is for a cleanup of a test that has skipped, since that runs on top of the stack that called Skip.
func placeOfSkip() (place string) {
	callers := make([]uintptr, 64)
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if place != "" || frame.Function == "runtime.Goexit" {
			place += fmt.Sprint(filepath.Base(frame.File), ":", frame.Line, " ")
		}
	}
	return place
}
