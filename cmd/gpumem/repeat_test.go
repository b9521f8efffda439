//go:build linux && cgo

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

const awkward = `package model_test

import (
	"os"
	"sync"
	"testing"

	"example.com/model"
	"github.com/gpumem/gpumem/cudaglue"
)

var ran = map[string]bool{}
func second(t *testing.T) bool { defer func() { ran[t.Name()] = true }(); if !ran[t.Name()] { model.Alloc(7) }; return ran[t.Name()] }
func TestFails(t *testing.T) { if second(t) { t.Fatal("unseen") } }
func TestPanics(t *testing.T) { t.Run("sub", func(t *testing.T) { if second(t) { panic("unseen") } }) }
func TestExits(t *testing.T) { if second(t) { os.Exit(3) } }
func TestSkips(t *testing.T) { t.Run("sub", func(t *testing.T) { if second(t) { t.Skip("unseen") } }); t.SkipNow() }
func TestSkipsSooner(t *testing.T) {
	if second(t) { t.Skip("unseen") }
	t.Skip("no data")
}
func TestHangs(t *testing.T) { if second(t) { select {} } }
var last cudaglue.Ptr
func TestReplaces(t *testing.T) { model.GPU().Free(last); last = model.Alloc(64) }
var once sync.Once
func TestFillsAndSkips(t *testing.T) { once.Do(func() { model.Alloc(5) }); t.Skip("no data") }
func TestLeaks(t *testing.T) { model.Alloc(9) }
`

func TestSpoiledRepeatProvesNothingAndTheOthersAreStillJudged(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": awkward})
	output := p.test(findings, "-v -failfast", "7 with findings",
		"it failed when it was repeated\n      in model.TestFails",
		"(exit status 2)\n      in model.TestPanics",
		"(exit status 3)\n      in model.TestExits",
		"or a subtest did, when it was repeated\n      in model.TestSkips, model.TestSkipsSooner",
		"it did not end when it was repeated\n      in model.TestHangs",
		"repeated 8 times in a new process\n... FAIL: TestLeaks", "Kept to the end, 69 B in all")
	omits(t, output, "unseen", "FAIL: TestReplaces", "FAIL: TestFillsAndSkips")
}

func TestRepeatSetsTheMostRunsAndLeavesTheDeadlineAlone(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import ("os"; "sync"; "testing"; "time")
var once sync.Once
func TestCache(t *testing.T) {
	once.Do(func() { Alloc(8) })
	runs, _ := os.ReadFile("runs")
	os.WriteFile("runs", append(runs, 'x'), 0o666)
	if deadline, has := t.Deadline(); len(runs) == 0 && (!has || time.Until(deadline) > 20*time.Second) { t.Error(deadline) }
}`})
	for flag, want := range map[string]struct{ status, runs int }{
		"-repeat=0": {findings, 1}, "-repeat=1": {findings, 2}, "-repeat=3": {clean, 4}, "": {clean, 9},
	} {
		p.Write("runs", "")
		omits(t, p.test(want.status, "-timeout=20s "+flag), "still added")
		if got := p.notedRuns(); got != want.runs {
			t.Errorf("with %q it ran %d times, want %d", flag, got, want.runs)
		}
	}
}

func TestSpoiledSuspectGetsOnlyOneMoreTry(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import ("os"; "testing")
func skips(t *testing.T) {
	Alloc(1)
	runs, _ := os.ReadFile(t.Name())
	os.WriteFile(t.Name(), append(runs, 'x'), 0o666)
	t.Run("sub", func(t *testing.T) { t.SkipNow() })
}
func TestA(t *testing.T) { skips(t) }
func TestB(t *testing.T) { skips(t) }
func TestC(t *testing.T) { skips(t) }`})
	p.test(findings, "", "3 with findings")
	if got := len(cudatest.Must(os.ReadFile(filepath.Join(p.Dir, "TestC")))); got != 1+8+8 {
		t.Errorf("it ran %d times", got)
	}
}

func TestLeakDoesNotFillTheCard(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import "testing"
func TestLeak(t *testing.T) { Alloc(12 << 30) }`})
	p.test(findings, "", "leaked 12 GiB", "repeated 3 times")
}

func TestLateWorkIsItsStartersAndALateFreeIsNoLeak(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import ("sync"; "testing"; "time")
const late = 30 * time.Millisecond
var once, again sync.Once
func TestGoroutine(t *testing.T) { go func() { <-time.After(late); Alloc(1) }() }
func TestTimer(t *testing.T) { time.AfterFunc(late, func() { Alloc(2) }) }
func TestLateCache(t *testing.T) { go func() { time.Sleep(late); once.Do(func() { Alloc(4) }) }() }
func TestInnocent(t *testing.T) { time.Sleep(4 * late) }
func TestLateFree(t *testing.T) { again.Do(func() { Alloc(16) }); p := Alloc(8); time.AfterFunc(4 * late, func() { GPU().Free(p) }) }
func TestLast(t *testing.T) { go func() { time.Sleep(late); Alloc(32) }() }`})
	p.test(findings, "", "FAIL: TestGoroutine", "FAIL: TestTimer", "FAIL: TestLast", "3 with findings, 0 not",
		"Kept to the end, 20 B in all")
}

const lateFrees = `package model
import ("os"; "testing"; "time"; "github.com/gpumem/gpumem/cudaglue")
func onGoroutine(n int64) cudaglue.Ptr {
	made := make(chan cudaglue.Ptr)
	go func() { made <- Alloc(n) }()
	return <-made
}
func note() {
	runs, _ := os.ReadFile("runs")
	os.WriteFile("runs", append(runs, 'x'), 0o666)
}
var current cudaglue.Ptr
func TestSwap(t *testing.T) {
	old := current
	current = onGoroutine(8)
	time.AfterFunc(300 * time.Millisecond, func() { GPU().Free(old) })
}
var hoard []cudaglue.Ptr
func TestHoard(t *testing.T) { hoard = append(hoard, onGoroutine(4)); note() }
var cleared int
func TestClear(t *testing.T) {
	for _, p := range hoard[min(len(hoard), 1):] { GPU().Free(p) }
	hoard = nil
	if cleared++; cleared == 1 { Alloc(16) }
}
func TestFirst(t *testing.T) { onGoroutine(2); note() }
func TestLast(t *testing.T) { onGoroutine(1) }`

func (p project) notedRuns() int {
	return len(cudatest.Must(os.ReadFile(filepath.Join(p.Dir, "runs"))))
}

func TestSuspectsShareOneWaitForLateFrees(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": lateFrees})
	p.test(findings, "-run=Swap|First|Last", "FAIL: TestFirst", "FAIL: TestLast", "2 with findings, 0 not",
		"Kept to the end, 8 B in all")
	if runs := p.notedRuns(); runs > 1+8 {
		t.Errorf("a leak that stood was repeated again, and ran %d times", runs)
	}
}

func TestLeakThatALaterSuspectFreesStillFails(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": lateFrees})
	p.test(findings, "-run=Hoard|Clear", "FAIL: TestHoard", "1 with findings, 0 not")
	if runs := p.notedRuns(); runs <= 1+8 {
		t.Errorf("it ran only %d times, so it waited before the next suspect began", runs)
	}
}

func TestLateWorkIsNotTakenForTheNextSuspects(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import ("os"; "sync"; "testing"; "time")
var once, again sync.Once
var runs int
func TestLate(t *testing.T) {
	if runs++; runs > 1 && os.Getenv("ONCE") != "" { t.FailNow() }
	if os.Getenv("ONCE") == "" { once.Do(func() { Alloc(4) }) }
	time.AfterFunc(150 * time.Millisecond, func() { Alloc(1024) })
}
func TestInnocent(t *testing.T) { again.Do(func() { Alloc(16) }); time.Sleep(30 * time.Millisecond) }
func TestWaits(t *testing.T) { time.Sleep(300 * time.Millisecond) }`})
	p.test(findings, "", "FAIL: TestLate", "1 with findings, 0 not", "Kept to the end, 20 B in all")
	p.expect(findings, []string{"ONCE=1"}, []string{p.tool, "test"}, "TestLate: it failed when it was repeated")
}

func TestCacheOnAWorkersLineHidesNothing(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import ("flag"; "sync"; "testing"; "time")
var late, size = flag.Bool("late", false, ""), flag.Int64("size", 16, "")
var sizes, done = make(chan int64), make(chan bool)
func init() { go func() { for n := range sizes { Alloc(n); done <- true } }() }
func alloc(n int64) { sizes <- n; <-done }
var once sync.Once
var runs int
func TestLate(t *testing.T) { if *late { time.AfterFunc(50 * time.Millisecond, func() { alloc(1024) }) } }
func TestCache(t *testing.T) {
	once.Do(func() { alloc(*size) })
	if runs++; *late { time.Sleep(150 * time.Millisecond) } else if runs%2 == 0 { alloc(2048) }
}`})
	p.test(findings, "-late", "FAIL: TestLate", "1 with findings, 0 not", "Kept to the end, 16 B in all")
	p.test(clean, "-update")
	p.test(findings, "-size=32", "keeps 32 B, and its record is 16 B")
}

func TestManySuspectsAreAllRepeated(t *testing.T) {
	source := "package model\nimport \"testing\"\nvar filled [70]bool\n"
	for i := range 70 {
		source += fmt.Sprintf("func Test%d(t *testing.T) { if !filled[%[1]d] { Alloc(1) }; filled[%[1]d] = true }\n", i)
	}
	p := newProject(t, map[string]string{"model_test.go": source + "func TestLast(t *testing.T) { Alloc(8) }"})
	p.test(findings, "", "FAIL: TestLast", "1 with findings", "Kept to the end, 70 B in all")
}

func TestRepeatSettlesWhoseAWorkersLeakIsAndFindsTheTestsLine(t *testing.T) {
	p := newProject(t, map[string]string{"binding/binding.go": `package binding
import "example.com/model"
var sizes, done = make(chan int64), make(chan bool)
func init() { go func() { for n := range sizes { if n > 0 { model.Alloc(n) }; done <- true } }() }
func Alloc(n int64) { sizes <- n; <-done }`, "model_test.go": `package model_test
import ("os"; "sync"; "testing"; "time"; "example.com/model/binding")
var ran sync.Map
func beside(t *testing.T) {
	t.Parallel()
	time.Sleep(20 * time.Millisecond)
	t.Cleanup(func() { time.Sleep(20 * time.Millisecond) })
	if _, again := ran.LoadOrStore(t.Name(), true); again && os.Getenv("ONCE") != "" { t.FailNow() }
}
func TestClean(t *testing.T) { beside(t); binding.Alloc(0) }
func TestLeak(t *testing.T) { beside(t); binding.Alloc(8) }
func TestAlone(t *testing.T) { if os.Getenv("ALONE") != "" { binding.Alloc(16) } }`})
	p.test(findings, "-parallel=2", "FAIL: TestLeak", "1 with findings, 0 not", "model_test.TestLeak  model_test.go:11")

	once, command := []string{"ONCE=1"}, []string{p.tool, "test", "-parallel=2"}
	omits(t, p.expect(findings, once, command, "may be any of these tests'", "1 package as a whole"), "FAIL: Test")
	p.expect(findings, append(once, "ALONE=1"), command, "FAIL: TestAlone", "1 package as a whole")
	p.expect(clean, once, append(command, "-update"), "package: leaked-bytes 8 B in model.Alloc, from 0 B")
	p.expect(clean, once, command, "Known leaks:\n  8 B")
}

func TestTestsOfOneNameAreJudgedApart(t *testing.T) {
	p := newProject(t, map[string]string{
		"a_test.go": "package model\nimport \"testing\"\nfunc TestNew(t *testing.T) { t.Parallel() }",
		"b_test.go": `package model_test
import ("testing"; "example.com/model")
func TestNew(t *testing.T) { model.TestNew(t); model.Alloc(8) }`,
	})
	p.test(findings, "", "2 tests (simulated): 1 with findings")
}

func TestPoolThatGrowsInEveryRepeatIsALeak(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import ("sync"; "testing"; "github.com/gpumem/gpumem/gpumemtest")
func newPool() { pool, slab := gpumemtest.NewPool("pool"), uintptr(Alloc(1 << 20)); pool.Alloc(slab, 8); pool.Free(slab) }
var once sync.Once
func TestOnePool(t *testing.T) { once.Do(newPool) }
func TestPoolInEachRun(t *testing.T) { newPool() }`})
	p.test(findings, "", "FAIL: TestPoolInEachRun", "1 with findings", "Kept by libraries and pools:\n  a pool took 2 MiB")
	p.test(clean, "-repeat=0")
}

func TestTestsKeepTheirThreadsContext(t *testing.T) {
	p := newProject(t, map[string]string{"thread.go": `package model
// #cgo LDFLAGS: -lcuda
// int cuInit(unsigned), cuCtxCreate_v2(void **, unsigned, int), cuMemAlloc_v2(void **, unsigned long);
// static void start(void) { void *c; cuInit(0); cuCtxCreate_v2(&c, 0, 0); }
// static int alloc(void) { void *p; return cuMemAlloc_v2(&p, 8); }
import "C"
func init() { C.start(); C.alloc() }
func alloc() bool { return C.alloc() == 0 }`, "model_test.go": `package model
import ("runtime"; "testing")
func TestLeak(t *testing.T) {
	defer runtime.LockOSThread() // its thread ends with it, so each run is on another
	for range 100 {
		if runtime.GC(); !alloc() { t.Fatal("no context") }
	}
}`})
	p.expect(findings, cudatest.SharedSimulator(t), []string{p.tool, "test"},
		"repeated 8 times", "leaked 800 B", "Kept to the end, 8 B in all")
}

func TestGaugeModeFindsLeaksAndDoubtsRecords(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import ("sync"; "testing")
var once sync.Once
func TestCache(t *testing.T) { once.Do(func() { Alloc(64 << 20) }) }
func TestPaused(t *testing.T) { t.Parallel() }
func TestLeak(t *testing.T) { Alloc(8 << 20) }`})
	gauged, command := []string{"GPUMEM_CUPTI=off"}, []string{p.tool, "test"}
	p.expect(findings, gauged, command, "FAIL: TestLeak", "grew by 8 MiB", "1 with findings, 0 not measured", "gauge mode")
	p.test(clean, "-update -peaks")
	p.expect(clean, gauged, command, "nor record its known leaks", "nor record a peak", "nor record what the package keeps")
}

func omits(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(output, text) {
			t.Errorf("the output has %q", text)
			cudatest.Show(t, output)
		}
	}
}
