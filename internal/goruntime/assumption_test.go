package goruntime

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// set changes a variable for the rest of a test.
func set[T any](t *testing.T, variable *T, value T) {
	was := *variable
	*variable = value
	t.Cleanup(func() { *variable = was })
}

// retest makes assumptions run their tests again, and takes back the results at the end.
func retest(t *testing.T, some ...*Assumption) {
	Broken() // or a later call would test the others in a Go that a test has changed
	for _, a := range some {
		a.tested = sync.Once{}
		a.state.Store(untested)
		t.Cleanup(func() { a.state.Store(holding) })
	}
}

// tracebacksSay plays a Go whose tracebacks have other words.
func tracebacksSay(old, replacement string) func(*testing.T) {
	return func(t *testing.T) {
		set(t, &printStacks, func(buffer []byte, all bool) int {
			n := runtime.Stack(buffer, all)
			copy(buffer, bytes.ReplaceAll(buffer[:n], []byte(old), []byte(replacement)))
			return n
		})
	}
}

func renamed(name *string) func(*testing.T) {
	return func(t *testing.T) { set(t, name, *name+"2") }
}

// literalsNamedAfterInliner plays a Go that names a helper's literal after the test that it was inlined into.
func literalsNamedAfterInliner(t *testing.T) {
	if !strings.Contains(call(inlinedSample()), "literalsNamedAfterInliner") {
		t.Skip("in this build a literal's name does not show where it was inlined")
	}
	set(t, &directLiteral, lazyRegexp(`^[^.]+\.([^.]+)\..*\d$`))
}

func TestEveryAssumptionHoldsInThisGo(t *testing.T) {
	Broken()
	awaitFinalizers()
	for _, a := range Broken() {
		t.Errorf("%s does not hold", a.Name)
	}
}

// awaitFinalizers returns when the finalizers and cleanups of all that is garbage now have run.
func awaitFinalizers() {
	runtime.GC()
	for queued, done := CountFinalizers(); done < queued; queued, done = CountFinalizers() {
		runtime.Gosched()
	}
}

// Each row changes what an assumption is about. Its self-test must notice, and its functions give their safe answers.
func TestSelfTestNoticesAChangedGo(t *testing.T) {
	testLiteral := []Frame{{Function: "model.TestStep.func1", File: "model_test.go"}}
	for _, c := range []struct {
		*Assumption
		change func(*testing.T)
		safe   func() bool
	}{
		{GoroutineIDs, tracebacksSay("goroutine ", "coroutine "), nil},
		{
			GoroutineRecord,
			func(t *testing.T) {
				set(t, &idOffset, 0) // so that it is put back
				set(t, &searchedWord, func(uintptr) uint64 { return printedID() })
			},
			func() bool { return Goroutine() == printedID() && IDOffset() == 0 },
		},
		{
			Labels,
			func(t *testing.T) { set(t, &labelsType, reflect.TypeFor[int]) },
			func() bool { defer SetLabel("1")(); return Label() == "" },
		},
		{Creators, tracebacksSay("created by", "started by"), func() bool { return FindLineage(Goroutine()) == nil }},
		{
			GoroutineList, tracebacksSay("[running", "[working"),
			func() bool {
				_, active := RunningFinalizers()
				return TakeCensus() == nil && active
			},
		},
		{GoroutineRoots, renamed(&waitGroupRunner), func() bool { return RootOf(shallowStack()) == OtherRoot }},
		{FinalizerRoots, renamed(&finalizerRunner), func() bool { _, active := RunningFinalizers(); return active }},
		{FinalizerRoots, renamed(&cleanupRunner), nil},
		{PanicFrames, renamed(&panicker), func() bool { return !Panicking() }},
		{
			LiteralNames, func(t *testing.T) { set(t, &literalSuffix, lazyRegexp(`\.lambda\d+$`)) },
			func() bool { return !InTestLiteral(testLiteral) },
		},
		{LiteralNames, literalsNamedAfterInliner, nil},
		{
			FinalizerCounts, func(t *testing.T) { set(t, &doneMetrics, []string{"/gc/renamed:things"}) },
			func() bool { queued, done := CountFinalizers(); return queued == 0 && done == 0 },
		},
		{
			GoroutineCounts, func(t *testing.T) { set(t, &activeMetrics, []string{"/sched/renamed:things"}) },
			func() bool { return !OthersIdle() },
		},
		{
			HeapStaysPut,
			func(t *testing.T) { set(t, &addressOf, func(**int) uintptr { return uintptr(printedID()) }) },
			nil,
		},
		{BubbleClock, func(t *testing.T) { set(t, &outsideBubble, time.Now().Round(0)) }, nil},
		{
			AllocsPerRunCode,
			func(t *testing.T) {
				set(t, &allocsPerRunCode, codeRange{}) // so that it is put back
				set(t, &allocsPerRun, any(testing.Short))
			},
			nil,
		},
	} {
		t.Run(c.Name, func(t *testing.T) {
			Broken()
			awaitFinalizers() // of the late tests so far, which must not see the change
			retest(t, c.Assumption)
			c.change(t)
			c.Holds()
			awaitFinalizers()
			if c.Holds() {
				t.Fatal("the self-test passed")
			}
			if broken := Broken(); len(broken) != 1 {
				t.Errorf("%d assumptions are broken", len(broken))
			}
			if c.safe != nil && !c.safe() {
				t.Error("the answer is not the safe one")
			}
		})
	}
}

func TestSelfTestThatPanicsHasFailed(t *testing.T) {
	a := &Assumption{selfTest: func() bool { panic("oops") }}
	if a.Holds() {
		t.Error("it holds")
	}
}

func TestManualListsEveryAssumption(t *testing.T) {
	manual, err := os.ReadFile("../../docs/how-it-works.md")
	if err != nil {
		t.Fatal(err)
	}
	plain := strings.ReplaceAll(string(manual), "`", "")
	for _, a := range Assumptions {
		if !strings.Contains(plain, "| "+a.Name+" |") {
			t.Errorf("it has no row for %s", a.Name)
		}
	}
}

func TestEveryDeclaredAssumptionIsListed(t *testing.T) {
	files, _ := filepath.Glob("*.go")
	declared := 0
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		declared += len(regexp.MustCompile(`(?m)^var \w+ = &Assumption\{`).FindAll(text, -1))
	}
	if declared != len(Assumptions) {
		t.Errorf("%d are declared, and %d listed", declared, len(Assumptions))
	}
}

func TestNocallbackFlagMustBeTheOnlyByteThatChanges(t *testing.T) {
	for name, c := range map[string]struct {
		flags []int
		want  uintptr
	}{
		"one":           {[]int{200}, 200},
		"none":          {nil, 0},
		"two":           {[]int{200, 201}, 0},
		"in an address": {[]int{8, 200}, 200},
	} {
		got := findNocallback(func(nocallback bool) (record [RecordBytes]byte) {
			for _, at := range c.flags {
				if nocallback {
					record[at] = 1
				}
			}
			return record
		})
		if got != c.want {
			t.Errorf("%s: the offset is %d, want %d", name, got, c.want)
		}
	}
}

func TestCallOfCThatReturnsElsewhereFailsItsAssumption(t *testing.T) {
	retest(t, CgoCalls)
	offset := VerifyCgoCalls(CgoSample{ReturnPC: reflect.ValueOf(Broken).Pointer(), HoldsRecord: true})
	if offset != 0 || CgoCalls.Holds() {
		t.Errorf("it holds, with the offset %d", offset)
	}
}

func TestCallbackWithoutCgosFramesFailsBothAssumptions(t *testing.T) {
	retest(t, CgoFrames, CallbackFrames)
	VerifyCallback()
	if CgoFrames.Holds() || runtime.GOARCH == "amd64" && CallbackFrames.Holds() {
		t.Error("a call from Go was taken for a callback from C")
	}
	stub, caller := Frame{File: "_cgo_gotypes.go"}, Frame{File: "model.go"}
	if call := (Frame{Function: cgoCaller}); !hasCgoStub([]Frame{call, stub, caller}) ||
		hasCgoStub([]Frame{call, stub, stub, caller}) || hasCgoStub([]Frame{call, caller, caller}) {
		t.Error("cgo's stub is not told from the program")
	}
}

func TestWalkIsUsedOnlyIfItAgreesWithCallers(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("only amd64 has the walk")
	}
	var hashes []uint64
	for _, depth := range []int{0, 0, 1, 100, 101} {
		deep(depth, func() bool {
			hashes = append(hashes, HashStack(false))
			return true
		})
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(hashes)))
	if hashes[0] != hashes[1] || len(distinct) != 4 || distinct[0] == 0 {
		t.Errorf("only the first two stacks are the same, and the hashes are %#x", hashes)
	}
	retest(t, FramePointers)
	set(t, &FramePointers.selfTest, func() bool { return deep(100, walkAgrees) }) // it cannot reach the root
	if HashStack(false) != 0 {
		t.Error("it is used although its self-test failed")
	}
}

//go:noinline
func deep(depth int, f func() bool) bool {
	if depth == 0 {
		return f()
	}
	return deep(depth-1, f)
}

func TestMissingFuzzWorkerFlagIsNoticed(t *testing.T) {
	retest(t, FuzzWorkerFlag)
	if IsFuzzWorker() || !FuzzWorkerFlag.Holds() {
		t.Fatal("this is no worker, and the flag is there")
	}
	renamed(&fuzzWorkerFlag)(t)
	if IsFuzzWorker() || FuzzWorkerFlag.Holds() {
		t.Error("its absence went unnoticed")
	}
}

func TestLogOfAnotherFormatIsRemovedSoThatNothingIsCached(t *testing.T) {
	retest(t, TestLog)
	for _, c := range []struct{ before, after string }{
		{"# test log\nopen a\n", "# test log\nopen a\ngetenv A\ngetenv B\n"},
		{"# test log 2\n", ""},
	} {
		path := filepath.Join(t.TempDir(), "log")
		if err := os.WriteFile(path, []byte(c.before), 0o666); err != nil {
			t.Fatal(err)
		}
		if err := addToLog(path, []string{"A", "B"}); err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(path); string(got) != c.after || TestLog.Holds() != (c.after != "") {
			t.Errorf("%q became %q", c.before, got)
		}
	}
}

func TestBubbleIsRecognised(t *testing.T) {
	if InBubble() {
		t.Error("a plain test is in a bubble")
	}
	synctest.Test(t, func(t *testing.T) {
		if !InBubble() {
			t.Error("a bubble is none")
		}
	})
}

func TestLabelIsInheritedAndRestored(t *testing.T) {
	outer := SetLabel("1")
	inner := SetLabel("1/2")
	var got []string
	onNewGoroutine(func() { got = append(got, Label()) })
	inner()
	got = append(got, Label())
	outer()
	if got := fmt.Sprintf("%q", append(got, Label())); got != `["1/2" "1" ""]` {
		t.Errorf("the labels were %s", got)
	}
}

func TestLineageLeadsToTheTest(t *testing.T) {
	var grandchild *Lineage
	onNewGoroutine(func() { onNewGoroutine(func() { grandchild = FindLineage(Goroutine()) }) })
	if test := grandchild.NearestTest(); test == nil || test.ID != Goroutine() || test != grandchild.Parent.Parent {
		t.Errorf("the nearest test is %+v", test)
	}
}

func TestLiteralsAreKnownByTheirNames(t *testing.T) {
	for _, c := range []struct {
		function, stable string
		inTest           bool
	}{
		{"a.b/model.TestStep.func1", "TestStep.func", true},
		{"a.b/model.TestStep.func1.2", "TestStep.func", true},
		{"a.b/model.TestStep.func1-range1", "TestStep.func", true},
		{"a.b/model.TestStep.newWorker.func3", "newWorker.func", false}, // inlined, and so anybody's
		{"a.b/model.TestMain.func1", "TestMain.func", false},            // it serves all tests
		{"a.b/model.helper.func1", "helper.func", false},
		{"a.b/model.(*Cache).Fill", "a.b/model.(*Cache).Fill", false},
	} {
		frames := []Frame{{Function: c.function, File: "model_test.go"}, {Function: "sync.(*WaitGroup).Go.func1"}}
		if stable, inTest := StableName(c.function), InTestLiteral(frames); stable != c.stable || inTest != c.inTest {
			t.Errorf("%s is %s, and in a test: %t", c.function, stable, inTest)
		}
	}
}

func FuzzParseID(f *testing.F) {
	f.Add(uint64(7), "[running]:")
	f.Fuzz(func(t *testing.T, id uint64, rest string) {
		parseID([]byte(rest))
		if got := parseID(fmt.Append(nil, "goroutine ", id, " ", rest)); got != id {
			t.Errorf("got %d", got)
		}
	})
}
