// Package source is what a check needs of a way to measure. There are two: the trace and the gauge.
package source

import (
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
)

// Source watches the driver for the rest of the process's life.
type Source interface {
	// Watch follows a scope that has just opened.
	Watch(*ledger.Scope) Watch
	// Wait waits for all of the process's work, as far as that is harmless, and returns a CUDA error.
	Wait() error
	// EachDevice calls f with a context of each device that has one, and the pools that the program
	// made on it. f's driver calls are not traced, and its queries harm no capture.
	EachDevice(f func(ctx uintptr, device int, pools []uintptr)) *doubt.Doubt
	// Holdings returns what the process holds, or a CUDA error.
	Holdings() (outcome.Holdings, error)
	// Taken returns the bytes that the process has from the driver, idle pool memory included.
	Taken() (int64, *doubt.Doubt)
	// Untraced runs f, whose driver calls are nobody's.
	Untraced(f func())
}

// Watch is a source's view of one scope. Its errors are CUDA's.
type Watch interface {
	// EndWarmup follows the reclaim after a warm-up.
	EndWarmup()
	// Wait waits for the scope's work, as far as that is harmless.
	Wait() error
	// Left reports whether there is anything to reclaim, and a number that moves when something is.
	Left() (left bool, progress uint64)
	// Close closes the scope and fills in the figures. See ledger.Close for judged.
	Close(o *outcome.Outcome, judged bool) error
}

// Injector is a source that can make an allocation fail.
type Injector interface {
	// ProveInjection tries that in each device's context.
	ProveInjection() *doubt.Doubt
	// Inject makes the scope's nth allocation from now fail; 0 only counts.
	Inject(s *ledger.Scope, nth int) (stop func() outcome.Injection)
}

// Delegator is a source that can charge a worker's calls to the goroutine that waits for it.
type Delegator interface {
	// Delegate makes the calls in a context that have one of the named functions on their stack
	// count as the caller's, with the caller's stack beneath theirs, until end is called.
	Delegate(ctx uintptr, workers []string) (end func())
}

// Orderer is a source that can make launches happen one at a time, so that it sees them in the order in which they run.
type Orderer interface {
	Order(*ledger.Scope) Order
}

// Order logs launches for a scope until it is stopped.
type Order interface {
	// Pause holds launches back while it waits for each context and calls f with that context current.
	// No contexts means the scope's, or else all. It returns the logs by context, and starts them afresh.
	Pause(contexts []uintptr, f func(Paused)) (map[uintptr]*Launches, *doubt.Doubt)
	Stop()
}

// Paused is a context in which nothing is being launched.
type Paused struct {
	Context  uintptr
	Birth    uint64 // tells it from others that have had its handle
	Device   int
	Launches *Launches
	NotIdle  *doubt.Doubt
}

// MaxLogged is the length past which a log of launches stops growing.
const MaxLogged = 1024

// Launches is what ran in one context.
type Launches struct {
	Count       int              // of the scope's own
	Order       []*ledger.Kernel // the first MaxLogged of them
	Distinct    []*ledger.Kernel
	InGraph     bool           // some were part of a graph
	Foreign     bool           // others launched too
	Doubted     bool           // and some of those may have been the scope's
	ForeignHeap ledger.HeapUse // the most that the others' could do to the heap
}
