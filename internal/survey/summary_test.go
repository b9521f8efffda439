package survey

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/render"
)

func TestSummaryCountsEachTestOnce(t *testing.T) {
	leak, why := []siteTotal{{Amount: ledger.Amount{Count: 1, Bytes: 8}}}, []string{"why"}
	for name, c := range map[string]struct {
		result
		failed, doubted   int
		unused, adviseFix bool
	}{
		"clean":                 {result: result{Measured: true}},
		"no GPU work":           {unused: true},
		"a leak":                {result: result{Measured: true, Leaks: leak}, failed: 1, adviseFix: true},
		"another finding":       {result: result{Measured: true, Findings: why}, failed: 1},
		"a doubt":               {result: result{Measured: true, Doubts: why}, doubted: 1},
		"no device":             {result: result{Doubts: why}, doubted: 1},
		"a finding and a doubt": {result: result{Findings: why, Doubts: why}, failed: 1},
		"excused leaks":         {result: result{Measured: true, Known: leak, Kept: leak}},
	} {
		c.Test = "TestA"
		text := summary([]result{c.result})
		first, _, _ := strings.Cut(text, "\n")
		same(t, name, first, fmt.Sprintf("gpumem: 1 test: %d with findings, %d not measured; 0 used the GPU", c.failed, c.doubted))
		same(t, name+": says that no test used the GPU", strings.Contains(text, "no test used the GPU"), c.unused)
		same(t, name+": advises -update", strings.Contains(text, "Free these"), c.adviseFix)
	}
}

func TestSummaryAddsUpEachSiteAndKeepsItsSectionsInOrder(t *testing.T) {
	at := func(line, count int, bytes int64) siteTotal {
		file := filepath.Join(render.PackageDir, "load.go")
		return siteTotal{Source: sourceLine{"p.load", file, line}, Amount: ledger.Amount{Count: count, Bytes: bytes}}
	}
	streams := siteTotal{Source: sourceLine{Function: "p.open"}, Handle: "stream", Amount: ledger.Amount{Count: 2}}
	got := summary([]result{
		{Package: "m/q", Test: "TestA", Peak: 4096, Leaks: []siteTotal{at(7, 2, 512)}, Unproven: "it hung", Used: true},
		{Package: "m/p", Test: "TestB", Peak: 8, Leaks: []siteTotal{streams, at(9, 5, 1000), at(7, 1, 512)}},
		{Package: "m/p", Test: "TestA", Findings: []string{"freed twice"}, Simulated: true},
		{Package: "m/p", Test: "TestC", Known: []siteTotal{at(1, 1, 1)}, Fixed: []string{"p.mended"}},
		{Package: "m/p", Test: "TestD", Kept: []siteTotal{at(2, 1, 2)}, Doubts: []string{"no CUPTI\ninstall it"}},
		{Package: "m/q", Findings: []string{"a runner"}, Raised: []string{"TestA: peak"}, Overhead: []string{"slabs"}},
	})
	same(t, "the summary", got, `gpumem: 5 tests (simulated): 3 with findings, findings in 1 package as a whole, 1 not measured; 1 used the GPU

Leaks, largest first:
  1 KiB in 3 allocations  p.load  load.go:7
      in p.TestB, q.TestA
  1000 B in 5 allocations  p.load  load.go:9
      in p.TestB
  2 streams  p.open
      in p.TestB

Other findings:
  a runner
      in package q
  freed twice
      in p.TestA

Tests whose repeat proved nothing, so that what they left stands:
  it hung
      in q.TestA

Known leaks:
  1 B in 1 allocation  p.load  load.go:1
      in p.TestC

Known leaks that are fixed or smaller; keep the gain with -update:
  p.mended
      in p.TestC

Kept to the end, 2 B in all:
  2 B in 1 allocation  p.load  load.go:2
      in p.TestD

Kept by libraries and pools:
  slabs
      in package q

Largest peaks:
  4 KiB  q.TestA
  8 B  p.TestB

Raised by this update:
  q  TestA: peak

Could not measure:
  no CUPTI
  install it
      in p.TestD

Free these, or record them as known with go tool gpumem test -update, so that only new ones fail.`)
}

func TestSummaryOfManyTestsIsShort(t *testing.T) {
	var results []result
	for i, letter := range "ABCDEFGHIJKL" {
		results = append(results, result{Package: "p", Test: string(letter), Peak: int64(i), Doubts: []string{"why"}})
	}
	same(t, "the summary", summary(results), `gpumem: 12 tests: 0 with findings, 12 not measured; 0 used the GPU

Largest peaks:
  11 B  p.L
  10 B  p.K
  9 B  p.J
  8 B  p.I
  7 B  p.H

Could not measure:
  why
      in p.A, p.B, p.C, p.D, p.E, p.F, p.G, p.H, p.I, p.J and 2 more`)
}
