package outcome

import (
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
)

// Source watches the driver for the rest of the process's life.
type Source interface {
	// Watch follows a scope that has just opened.
	Watch(*ledger.Scope, Needs) Watch
	// Wait waits for all of the process's work, as far as that is harmless, and returns a CUDA error.
	Wait() error
	// EachDevice calls f with a context of each device that has one, and the pools that the program
	// made on it. f's driver calls are not traced, and its queries harm no capture.
	EachDevice(f func(ctx uintptr, device int, pools []uintptr)) *doubt.Doubt
	// Holdings returns what the process holds, or a CUDA error.
	Holdings() (Holdings, error)
	// Taken returns the bytes that the process has from the driver, idle pool memory included.
	Taken() (int64, *doubt.Doubt)
	// CatchUp takes in the events that have not reached the ledger yet.
	CatchUp()
	// Untraced runs f, whose driver calls are nobody's.
	Untraced(f func())
}

// Needs is what a check needs beyond its allocations.
type Needs struct {
	Details       bool // every launch and copy
	Footprint     bool
	PermitsLeaks  bool // its options permit some
	ProcessGrowth bool // how the process's memory changed, for notes
}

// Watch is a source's view of one scope. Its errors are CUDA's.
type Watch interface {
	// EndWarmup follows the reclaim after a warm-up.
	EndWarmup()
	// NextRun comes before each measured run.
	NextRun()
	// Wait waits for the scope's work, as far as that is harmless.
	Wait() error
	// Left reports whether there is anything to reclaim, and a number that moves when something is.
	Left() (left bool, progress uint64)
	// Growth returns the bytes that counters show, and the ledger does not.
	Growth() int64
	// Close closes the scope and fills in the figures. See ledger.Close for judged.
	Close(o *Outcome, judged bool) error
}

// Injector is a source that can make an allocation fail.
type Injector interface {
	// ProveInjection tries that in each device's context.
	ProveInjection() *doubt.Doubt
	// Inject makes the scope's allocation that is the target fail; the zero Target only lists them.
	// onFailure is called inside that call, before the program sees its error.
	Inject(scope *ledger.Scope, target Target, onFailure func(Allocation)) (stop func() Injection)
	// Shrink leaves the scope only so much free on each device. onRefusal is called as onFailure is.
	Shrink(scope *ledger.Scope, free int64, onRefusal func(ledger.Refusal)) (stop func() *Headroom)
}

// Target is an allocation of a block, whichever order its allocations come in.
type Target struct {
	Line string // see stack.Site.Line
	Size int64  // or AnySize
	Nth  int    // among those that match, from 1
}

// AnySize is for a Target whose size differs from run to run.
const AnySize = -1

// Delegator is a source that can charge a worker's calls to the goroutine
// that asked for them, with its stack beneath theirs.
type Delegator interface {
	// Delegate covers all calls until end is called.
	Delegate(Workers) (end func())
	// Expect covers one call that the caller is about to queue.
	Expect(Workers, Queued)
}

// Workers is the calls in a context that have one of these functions on their stack.
type Workers struct {
	Context   uintptr
	Functions []string
}

// Queued is a copy, or with no bytes a launch.
type Queued struct {
	API   string
	Bytes int64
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
