package gpumemtest_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

var trees = flag.Int("trees", 120, "how many test trees the property test generates")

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
	oldest      func(func()) // a worker that is older than every check
	lazy        func() func(func())
	stream      uintptr

	mu       sync.Mutex
	checks   []*truth
	leaked   []uintptr
	unjudged bool // a leak was in no check
}

// place is where in a tree some work happens.
type place struct {
	*tree
	t         *testing.T
	rand      *rand.Rand
	check     *truth
	inherited func(func()) // a worker that this test or one around it started
}

// sharedWorker takes jobs from several goroutines.
func sharedWorker(t testing.TB) func(func()) {
	var turn sync.Mutex
	do := worker(t)
	return func(job func()) {
		turn.Lock()
		defer turn.Unlock()
		do(job)
	}
}

func (p *place) newCheck() (recorder, options) {
	p.check = &truth{outer: p.check, budget: p.rand.IntN(2) == 0}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.checks = append(p.checks, p.check)
	if p.check.budget {
		return recorder{p.t, p.check}, options{gpumemtest.Grace(0), gpumemtest.MaxPeak(treeBudget)}
	}
	return recorder{p.t, p.check}, options{gpumemtest.Grace(0)}
}

func (p *place) work() {
	size, leaks, onStream := uintptr(1), p.rand.IntN(8) == 0, p.rand.IntN(3) == 0
	if p.rand.IntN(8) == 0 {
		size = overBudget
	}
	warming := p.check != nil && p.check.warming
	for c := p.check; c != nil && (leaks || size == overBudget); c = c.outer {
		c.involved.Store(true)
		if !warming && (leaks && c == p.check || size == overBudget && c.budget) {
			c.guilty.Store(true)
		}
	}
	p.mu.Lock()
	p.unjudged = p.unjudged || leaks && p.check == nil
	p.mu.Unlock()
	job := func() {
		name := map[bool]string{true: "cuMemAllocAsync", false: "cuMemAlloc_v2"}[onStream]
		address := p.g.Make(name, size, p.stream)
		if !leaks {
			p.g.Free(address)
			return
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.leaked = append(p.leaked, address)
	}
	if plain := job; p.withContext {
		ctx := gpumemtest.Context(p.t)
		job = func() { pprof.Do(ctx, pprof.Labels("job", "x"), func(context.Context) { plain() }) }
	}
	[]func(func()){
		func(f func()) { f() }, onGoroutine, p.oldest, p.inherited,
		func(f func()) { p.lazy()(f) },
	}[p.rand.IntN(5)](job)
	time.Sleep(time.Duration(p.rand.IntN(200)) * time.Microsecond) // lets parallel tests interleave
}

func (p *place) steps() {
	for range p.rand.IntN(4) {
		switch inner := *p; p.rand.IntN(8) {
		case 0:
			pprof.Do(p.t.Context(), pprof.Labels("op", "load"), func(context.Context) {})
		case 1:
			p.inherited = sharedWorker(p.t)
		case 2, 3:
			t, opts := inner.newCheck()
			warmup := p.rand.IntN(2)
			inner.check.warming = warmup > 0
			block := func() { inner.work(); inner.check.warming = false }
			gpumemtest.Run(t, block, append(opts, gpumemtest.Warmup(warmup))...)
		default:
			p.work()
		}
	}
}

func (p place) test(depth int) {
	parallel, checked := p.rand.IntN(2) == 0, p.rand.IntN(3)
	check := func() {
		t, opts := p.newCheck()
		gpumemtest.Check(t, opts...)
	}
	if checked == 0 {
		check()
	}
	if parallel && depth > 0 {
		p.t.Parallel()
	}
	if checked == 1 {
		check()
	}
	p.steps()
	for i := range p.rand.IntN(5) * min(2-depth, 1) {
		sub := p
		sub.rand = rand.New(rand.NewPCG(p.rand.Uint64(), 0))
		p.t.Run(fmt.Sprint(i), func(t *testing.T) { sub.t = t; sub.test(depth + 1) })
	}
	p.steps()
}

func growTree(t *testing.T, seed int) *tree {
	tr := &tree{g: cudatest.Open(t), withContext: seed%3 == 0, oldest: sharedWorker(t)}
	tr.stream, tr.lazy = tr.g.Stream(), sync.OnceValue(func() func(func()) { return sharedWorker(t) })
	t.Run("tree", func(t *testing.T) {
		place{tree: tr, t: t, rand: rand.New(rand.NewPCG(uint64(seed), 0)), inherited: tr.oldest}.test(0)
	})
	return tr
}

func TestVerdictsInGeneratedTestTrees(t *testing.T) {
	w := want{
		Env:    []string{"GPUMEM_DEVICE=sim"},
		Flags:  []string{"-test.parallel=4", fmt.Sprint("-trees=", *trees)},
		Status: "PASS",
		Says:   []string{"verdicts: map[doubt:"},
	}
	cudatest.Child(t, w, func(t *testing.T) {
		verdicts := map[string]int{}
		for seed := range *trees {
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
