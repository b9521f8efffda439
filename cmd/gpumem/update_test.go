//go:build linux && cgo

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

const leakingStreams = `package model

import (
	"flag"
	"testing"
)

var (
	streams = flag.Int("streams", 2, "how many to leak")
	end     = flag.String("end", "", "error or skip")
)

func TestOther(t *testing.T) { GPU() }

func TestStreams(t *testing.T) {
	for range *streams {
		GPU().NewStream()
	}
	switch *end {
	case "error":
		t.Error("wrong answer")
	case "skip":
		t.Skip("no data")
	}
}
`

const twoStreams = `gpumem baseline 1
"TestStreams" 0 sim leaked-handles "example.com/model.TestStreams" 2
`

// hasRecorded compares the records of tests alone.
func (p project) hasRecorded(want string) {
	p.t.Helper()
	got, _, _ := strings.Cut(p.recorded(), `"package`)
	if strings.Replace(got, "baseline 2", "baseline 1", 1) != want {
		p.t.Errorf("the record is\n%s\nwant\n%s", got, want)
	}
}

func TestLeakedHandlesAreHeldToTheirRecord(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": leakingStreams})
	p.test(clean, "-update")
	p.hasRecorded(twoStreams)
	p.test(clean, "", "Known leaks:\n  2 streams")
	p.test(findings, "-streams=3", "a known leak grew: its record is leaked-handles 2 in")
}

func TestFailedOrSkippedTestLeavesItsRecordAlone(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": leakingStreams, baseline.Name: twoStreams})
	p.test(findings, "-update -streams=3 -end=error", "wrong answer")
	p.hasRecorded(twoStreams)
	p.test(clean, "-update -streams=0 -end=skip")
	p.hasRecorded(twoStreams)

	output := p.test(findings, "-streams=0 -end=error", "wrong answer")
	if strings.Contains(output, "fixed or smaller") {
		t.Error("a failed test is said to have fixed its leak")
		cudatest.Show(t, output)
	}
}

func TestOnlyARunOfAllTestsPrunes(t *testing.T) {
	const withStale = twoStreams + `"TestThatIsGone" 0 sim leaked-handles "TestThatIsGone" 1` + "\n"
	p := newProject(t, map[string]string{"model_test.go": leakingStreams, baseline.Name: withStale})
	for _, flag := range []string{"-run=Streams", "-skip=Other", "-short"} {
		p.test(clean, "-update "+flag)
		p.hasRecorded(withStale)
	}
	p.test(clean, "-update")
	p.hasRecorded(twoStreams)
}

const sessions = `package model

import (
	"flag"
	"testing"

	"github.com/gpumem/gpumem/cudaglue"
)

var (
	more     = flag.Bool("more", false, "keep one more")
	sessions = map[string]bool{}
	last     cudaglue.Ptr
)

func isNew(id string) bool { defer func() { sessions[id] = true }(); return !sessions[id] }

func TestA(t *testing.T) { if isNew("shared") { GPU().Alloc(100) } }
func TestB(t *testing.T) { if isNew("shared") { GPU().Alloc(100) } }
func TestMore(t *testing.T) { if *more && isNew("more") { GPU().Alloc(200); GPU().NewStream() } }
func replace(n int64) { GPU().Free(last); last = Alloc(n) }
func TestLarge(t *testing.T) { replace(50) }
func TestSmall(t *testing.T) { replace(10) }
`

func TestKeepingMoreFailsWhicheverTestFillsACache(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": sessions, baseline.Name: twoStreams})
	p.test(clean, "-more") // version 1 has no such record
	p.test(clean, "-update -run=TestA")
	p.test(clean, "") // nor does that of some tests hold for all
	p.test(clean, "-update")
	p.test(clean, "-run=TestB|TestLarge")
	p.test(findings, "-more", "the package keeps 310 B, and its record is 110 B", "keeps 1 handle, and its record is 0",
		"200 B in 1 allocation  model.TestMore")
	p.test(findings, "-more -shuffle=on", "and its record is 150 B")
	p.test(findings, "-more -bench=.", "the package keeps 310 B")
	p.test(clean, "-update -more", "Raised by this update:\n  model  package: kept-bytes 310 B, from 110 B")
	omits(t, p.recorded(), "-run")
}

func TestWhatLaterTestsFreeIsSpareOnlyForOtherOrders(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import ("flag"; "testing"; "github.com/gpumem/gpumem/cudaglue")
var extra = flag.Int64("extra", 0, "")
var lastTwo []cudaglue.Ptr
var sizes, all = map[int64]bool{}, map[int64]cudaglue.Ptr{}
func recent(n int64) {
	if sizes[n] { return }
	if len(lastTwo) == 2 { GPU().Free(lastTwo[0]); lastTwo = lastTwo[1:] }
	p, _ := GPU().Alloc(n)
	lastTwo, sizes[n] = append(lastTwo, p), true
}
func get(n int64) { if all[n] == 0 { all[n] = Alloc(n) } }
func purge() { for n, p := range all { GPU().Free(p); delete(all, n) } }
func TestA(t *testing.T) { recent(8); get(100) }
func TestPurge(t *testing.T) { purge() }
func TestB(t *testing.T) { recent(7); get(200) }
func TestC(t *testing.T) { recent(1); purge() }
func TestD(t *testing.T) { recent(2 + *extra) }`})
	p.test(clean, "-update")
	cudatest.Contains(t, p.recorded(), "sim kept-bytes 3\n", "sim spare-bytes 312\n")
	p.test(clean, "-run=TestA|TestB")
	p.test(findings, "-extra=1", "keeps 4 B, and its record is 3 B")
	p.test(clean, "-update -shuffle=1")
	omits(t, p.recorded(), "spare")
	p.test(clean, "")

	p.Write("more_test.go", `package model
import "testing"
func TestStartsCold(t *testing.T) { get(1000); get(2000) }
func TestAdds(t *testing.T) { get(4000) }
func TestResets(t *testing.T) { purge(); get(10) }`)
	p.test(clean, "-update")
	cudatest.Contains(t, p.recorded(), "sim spare-bytes 7302\n") // 7000 in the place of 10, as well
}

func TestCacheMayBeFilledByATestThatCannotBeRepeated(t *testing.T) {
	const source = `package model
import ("sync"; "testing")
var fill = sync.OnceFunc(func() { Alloc(100) })
func TestFirst(t *testing.T) { fill() }
func TestSkips(t *testing.T) { fill(); t.Run("f16", func(t *testing.T) { t.SkipNow() }) }
func TestLast(t *testing.T) { fill() }`
	p := newProject(t, map[string]string{"model_test.go": source})
	p.test(findings, "-run=Skips", "the leak stands")
	p.test(clean, "-update")
	p.test(clean, "-run=Skips", "Kept to the end, 100 B")
	p.Write("model_test.go", strings.Replace(source, "100", "101", 1))
	p.test(findings, "-run=Skips", "the leak stands")

	p.Write("model_test.go", strings.Replace(source, "TestFirst", "first", 1))
	p.test(clean, "-update", "Known leaks:\n  100 B")
	p.test(clean, "")
	p.test(clean, "-run=Last")
}

func TestKeptModulesCountOnceForEachStack(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import ("flag"; "sync"; "testing")
var tries, another = flag.Int("tries", 1, ""), flag.Bool("another", false, "")
func load() { GPU().LoadPTX(".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry idle() { ret; }") }
var probe = sync.OnceFunc(func() {
	for range *tries { load() }
	if *another { load() }
})
func TestProbes(t *testing.T) { probe() }`})
	p.test(clean, "-update")
	p.test(clean, "-tries=3", "3 modules")
	p.test(findings, "-another", "keeps 2 handles, and its record is 1 handle")
	p.test(clean, "-update -tries=3")
	cudatest.Contains(t, p.recorded(), "sim kept-handles 1\n", "sim spare-handles 2\n")
}

func TestKnownLeakMayVaryButHidesNothing(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import ("flag"; "testing")
var first = flag.Int64("first", 8, "")
var runs int
func TestLeak(t *testing.T) {
	runs++
	for range 1 + runs%2*2 { Alloc(*first); *first = 8 }
}`})
	p.test(clean, "-update")
	p.test(clean, "")
	p.test(clean, "-first=12")
	p.test(findings, "-first=1056", "the package keeps 1 KiB, and its record is 0 B")
}

func TestPeakOnAWorkerBesideParallelTestsIsHeld(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import ("flag"; "testing"; "time")
var size = flag.Int64("size", 100, "")
var jobs, done = make(chan bool), make(chan bool)
func init() { go func() { for range jobs { GPU().Free(Alloc(*size)); done <- true } }() }
func TestWorks(t *testing.T) { t.Parallel(); time.Sleep(20 * time.Millisecond); jobs <- true; <-done }
func TestWaits(t *testing.T) { t.Parallel(); time.Sleep(100 * time.Millisecond) }`})
	p.test(clean, "-parallel=2 -update -peaks")
	cudatest.Contains(t, p.recorded(), `"TestWorks" 0 sim peak 100`+"\n")
	p.test(clean, "-parallel=2")
	p.test(findings, "-parallel=2 -size=101", "FAIL: TestWorks", "1 with findings, 0 not")
}

const peaks = `package model

import (
	"flag"
	"runtime"
	"sync"
	"testing"
)

var size = flag.Int64("size", 100, "of the scratch")
var fill = sync.OnceFunc(func() { Alloc(1000) })
var runs int64

func scratch(n int64) { GPU().Free(Alloc(n)) }
func TestA(t *testing.T) { fill(); scratch(*size) }
func TestB(t *testing.T) { fill(); scratch(10) }
func TestVaries(t *testing.T) { runs++; scratch(runs) }
func TestFinalizes(t *testing.T) {
	p, freed := Alloc(8), make(chan bool)
	runtime.SetFinalizer(new(*int), func(**int) { GPU().Free(p); close(freed) })
	runtime.GC()
	<-freed
}
`

func TestRecordedPeakIsHeld(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": peaks})
	p.test(clean, "-update -peaks", "finalizers decide it\n      in model.TestFinalizes",
		"it differs from run to run\n      in model.TestVaries")
	cudatest.Contains(t, p.recorded(), `"TestA" 0 sim peak 100`+"\n", `"TestB" 0 sim peak 10`+"\n")
	omits(t, p.recorded(), "TestVaries", "TestFinalizes")
	p.test(clean, "-run=TestB")
	p.test(findings, "-size=101", "FAIL: TestA", "the peak grew from 100 B to 101 B", "model.scratch")
	p.test(findings, "-update -size=101", "the peak grew")
	p.test(clean, "-update -peaks -size=101", "TestA: peak 101 B, from 100 B")
}

func TestUpdateSaysThatItRaisesABaseline(t *testing.T) {
	const source = `package model
import ("testing"; "github.com/gpumem/gpumem/gpumemtest")
func TestStep(t *testing.T) { GPU(); gpumemtest.Run(t, func() { GPU().Free(Alloc(1024)) }, gpumemtest.Baseline()) }`
	const draft = "testdata/.gpumem123"
	p := newProject(t, map[string]string{"model_test.go": source, draft: "a killed update left this"})
	omits(t, p.test(clean, "-update"), "Raised")
	if _, err := os.Stat(filepath.Join(p.Dir, draft)); err == nil {
		t.Error("the draft is still there")
	}
	p.Write("model_test.go", strings.Replace(source, "1024", "2048", 1))
	p.test(clean, "-update", "TestStep: peak 2 KiB, from 1 KiB")
	p.Write("model_test.go", strings.Replace(source, "1024", "4096", 1))
	p.expect(clean, []string{"GPUMEM_UPDATE=1"}, []string{"go", "test"}, "gpumem: raised TestStep: peak 4 KiB, from 2 KiB")
}
