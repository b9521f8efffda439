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
	p.test(findings, "-more", "the package keeps 310 B, and its record is 150 B", "keeps 1 handle, and its record is 0",
		"200 B in 1 allocation  model.TestMore")
	p.test(clean, "-update -more", "Raised by this update:\n  model  package: kept-bytes 350 B, from 150 B")
	omits(t, p.recorded(), "-run")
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
