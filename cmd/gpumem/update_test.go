//go:build linux && cgo

package main

import (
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

func (p project) hasRecorded(want string) {
	p.t.Helper()
	if got := p.recorded(); got != want {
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
