package gpumemtest_test

import (
	"context"
	"flag"
	"fmt"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
	"github.com/gpumem/gpumem/internal/suite/trees"
)

var treeCount = flag.Int("trees", 120, "how many test trees the property test generates")

const (
	treeBudget = 4 * KiB
	overBudget = MiB
)

// truth is one check: what its work really did, and what it said.
type truth struct {
	outer            *truth
	budget, warming  bool
	guilty, involved atomic.Bool // it must not pass; some work inside it was not clean
	failed, doubted  bool
	said             []string
}

// recorder takes a check's verdict instead of the test.
type recorder struct {
	*testing.T
	*truth
}

func (r recorder) Error(args ...any) { r.failed, r.said = true, append(r.said, fmt.Sprint(args...)) }
func (r recorder) Fatal(args ...any) { r.Error(args...) }
func (r recorder) Skip(args ...any)  { r.Log(args...) }
func (r recorder) Skipped() bool     { return false }

func (r recorder) Log(args ...any) {
	if text := fmt.Sprint(args...); strings.Contains(text, "could not measure") {
		r.doubted, r.said = true, append(r.said, text)
	}
}

type tree struct {
	g           *cudatest.GPU
	withContext bool
	stream      uintptr

	mu       sync.Mutex
	checks   []*truth
	leaked   []uintptr
	unjudged bool // a leak was in no check
}

// place has the innermost check as its state.
type place = trees.Place[*truth]

func (tr *tree) newCheck(p *place) (recorder, options) {
	p.State = &truth{outer: p.State, budget: p.Rand.IntN(2) == 0}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.checks = append(tr.checks, p.State)
	if p.State.budget {
		return recorder{p.T, p.State}, options{gpumemtest.Grace(0), gpumemtest.MaxPeak(treeBudget)}
	}
	return recorder{p.T, p.State}, options{gpumemtest.Grace(0)}
}

func (tr *tree) Check(p *place) {
	t, opts := tr.newCheck(p)
	gpumemtest.Check(t, opts...)
}

func (tr *tree) Block(p *place) {
	t, opts := tr.newCheck(p)
	warmup := p.Rand.IntN(2)
	p.State.warming = warmup > 0
	block := func() { tr.Work(p); p.State.warming = false }
	gpumemtest.Run(t, block, append(opts, gpumemtest.Warmup(warmup))...)
}

func (tr *tree) Work(p *place) {
	size, leaks, onStream := uintptr(1), p.Rand.IntN(8) == 0, p.Rand.IntN(3) == 0
	if p.Rand.IntN(8) == 0 {
		size = overBudget
	}
	warming := p.State != nil && p.State.warming
	for c := p.State; c != nil && (leaks || size == overBudget); c = c.outer {
		c.involved.Store(true)
		if !warming && (leaks && c == p.State || size == overBudget && c.budget) {
			c.guilty.Store(true)
		}
	}
	tr.mu.Lock()
	tr.unjudged = tr.unjudged || leaks && p.State == nil
	tr.mu.Unlock()
	job := func() {
		name := map[bool]string{true: "cuMemAllocAsync", false: "cuMemAlloc_v2"}[onStream]
		address := tr.g.Make(name, size, tr.stream)
		if !leaks {
			tr.g.Free(address)
			return
		}
		tr.mu.Lock()
		defer tr.mu.Unlock()
		tr.leaked = append(tr.leaked, address)
	}
	if plain := job; tr.withContext {
		ctx := gpumemtest.Context(p.T)
		job = func() { pprof.Do(ctx, pprof.Labels("job", "x"), func(context.Context) { plain() }) }
	}
	p.Do(job)
}

func growTree(t *testing.T, seed int) *tree {
	tr := &tree{g: cudatest.Open(t), withContext: seed%3 == 0}
	workers := trees.NewWorkers(t.Cleanup)
	tr.stream = tr.g.Stream()
	t.Run("tree", func(t *testing.T) { trees.Grow[*truth](t, uint64(seed), 0, workers, tr) })
	return tr
}

func TestVerdictsInGeneratedTestTrees(t *testing.T) {
	w := want{
		Env:    []string{"GPUMEM_DEVICE=sim"},
		Flags:  []string{"-test.parallel=4", fmt.Sprint("-trees=", *treeCount)},
		Status: "PASS",
		Says:   []string{"verdicts: map[doubt:"},
	}
	cudatest.Child(t, w, func(t *testing.T) {
		verdicts := map[string]int{}
		for seed := range *treeCount {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				tr := growTree(t, seed)
				for _, address := range tr.leaked { // or those that are in doubt would fail the package
					tr.g.Free(address)
				}
				for i, c := range tr.checks {
					switch {
					case c.guilty.Load() && !c.failed && !c.doubted:
						t.Errorf("check %d is a false pass", i)
					case c.failed && !c.involved.Load():
						t.Errorf("check %d is a false alarm: %q", i, c.said)
					case c.doubted && tr.withContext:
						t.Errorf("check %d has a doubt despite Context: %q", i, c.said)
					case c.failed:
						verdicts["fail"]++
					case c.doubted:
						verdicts["doubt"]++
					default:
						verdicts["pass"]++
					}
				}
			})
		}
		t.Log("verdicts:", verdicts)
	})
}

var treeSeed = flag.Int("tree", -1, "the one tree to grow under CheckMain")

func TestCheckMainGetsWhatGeneratedTreesLeaveUnjudged(t *testing.T) {
	if *treeSeed >= 0 {
		if growTree(t, *treeSeed).unjudged {
			t.Log("a leak was in no check")
		}
		return
	}
	cudatest.OnlySimulated(t)
	t.Parallel()
	for seed := 0; seed < 36; seed += 3 { // those with Context
		w := want{Env: []string{"SUITE_OPTIONS=no grace"}, Flags: []string{fmt.Sprint("-tree=", seed)}}
		output, err := cudatest.Command(t.Context(), t, w).CombinedOutput()
		if strings.Contains(string(output), "a leak was in no check") != (err != nil) {
			t.Errorf("tree %d ended with %v:\n%s", seed, err, strings.ReplaceAll(string(output), "--- ", ""))
		}
	}
}
