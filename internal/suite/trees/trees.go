// Package trees grows random trees of tests from a seed: subtests, parallel or not, whose work is
// done on their own goroutines or by workers of every age. What the work is, is up to the property test.
package trees

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime/pprof"
	"sync"
	"testing"
	"time"
)

// Steps is what a property test does at a place. Each may change its State for what comes after.
type Steps[S any] interface {
	// Check may check the rest of the test.
	Check(*Place[S])
	// Block may check a block of work. Its place is a copy.
	Block(*Place[S])
	// Work does some, through Place.Do.
	Work(*Place[S])
}

// Place is where in a tree something happens.
type Place[S any] struct {
	T     *testing.T
	Rand  *rand.Rand
	State S // a subtest starts with its parent's

	steps     Steps[S]
	workers   *Workers
	inherited worker // that this test or one around it started
}

// worker runs a job for any goroutine, and waits for it.
type worker func(job func())

func startWorker(atEnd func(stop func())) worker {
	jobs := make(chan func())
	go func() {
		for job := range jobs {
			job()
		}
	}()
	atEnd(func() { close(jobs) })
	return func(job func()) {
		done := make(chan struct{})
		jobs <- func() {
			defer close(done)
			job()
		}
		<-done
	}
}

// Workers are those that outlive a tree.
type Workers struct {
	oldest worker
	lazy   func() worker // the first test that needs it starts it
}

// NewWorkers gives atEnd the function that stops each.
func NewWorkers(atEnd func(stop func())) *Workers {
	return &Workers{startWorker(atEnd), sync.OnceValue(func() worker { return startWorker(atEnd) })}
}

// Grow runs a tree in t. At a depth of 0 that is not parallel itself and has two levels of subtests, and at 1 it has one.
func Grow[S any](t *testing.T, seed uint64, depth int, workers *Workers, steps Steps[S]) {
	p := Place[S]{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), steps: steps, workers: workers, inherited: workers.oldest}
	p.test(depth)
}

// Do has a job done somewhere, and waits for it.
func (p *Place[S]) Do(job func()) {
	here := func(job func()) { job() }
	onGoroutine := func(job func()) {
		var done sync.WaitGroup
		done.Go(job)
		done.Wait()
	}
	lazily := func(job func()) { p.workers.lazy()(job) }
	ways := []worker{here, onGoroutine, p.workers.oldest, p.inherited, lazily}
	ways[p.Rand.IntN(len(ways))](job)
	time.Sleep(time.Duration(p.Rand.IntN(200)) * time.Microsecond) // lets parallel tests interleave
}

func (p *Place[S]) takeSteps() {
	for range p.Rand.IntN(4) {
		switch p.Rand.IntN(8) {
		case 0:
			pprof.Do(p.T.Context(), pprof.Labels("op", "load"), func(context.Context) {})
		case 1:
			p.inherited = startWorker(p.T.Cleanup)
		case 2, 3:
			inner := *p
			p.steps.Block(&inner)
		default:
			p.steps.Work(p)
		}
	}
}

func (p Place[S]) test(depth int) {
	const beforeParallel, afterParallel = 0, 1
	parallel, checked := p.Rand.IntN(2) == 0, p.Rand.IntN(3)
	if checked == beforeParallel {
		p.steps.Check(&p)
	}
	if parallel && depth > 0 {
		p.T.Parallel()
	}
	if checked == afterParallel {
		p.steps.Check(&p)
	}
	p.takeSteps()
	for i := range p.Rand.IntN(5) * min(2-depth, 1) {
		sub := p
		sub.Rand = rand.New(rand.NewPCG(p.Rand.Uint64(), 0))
		p.T.Run(fmt.Sprint(i), func(t *testing.T) {
			sub.T = t
			sub.test(depth + 1)
		})
	}
	p.takeSteps()
}
