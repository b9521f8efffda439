// Package outcome is what was measured of a check, or of the whole process, as plain data.
// Each figure is exact, a lower bound or unknown. The package also says what a check
// needs of a Source, which is a way to measure. There are two: the trace and the gauge.
package outcome

import (
	"time"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/stack"
)

// Outcome is everything that was measured of a block.
type Outcome struct {
	*ledger.Usage
	Figures [Figures]Value
	Doubts  []*doubt.Doubt // those that bear on every figure
	Faults  []Fault

	Gauge      *Gauge // nil unless the figures come from counters
	Simulated  bool
	Warmed     bool       // the block had a warm-up, or has run before
	Warmups    int        // how many runs that took
	WholeSuite bool       // the block is a package's tests
	Injection  *Injection // nil outside FailEachAlloc
	Headroom   *Headroom  // nil without that option
	DeviceName func(device int) string
	ErrorName  func(code int) string

	Footprint     *Footprint     // nil unless it was asked for and measured
	ProcessGrowth *ProcessGrowth // nil if it was not read
	Counters      []Counter
	Heaps         []Heap
	Traffic       map[*ledger.Kernel]DRAM

	HookStates map[*known.Library]HookState

	// These are only ever notes.
	NotWaited, Pending, Unreported *doubt.Doubt
	Stacks                         []StackGrowth
	Unconfirmed                    int // allocations of the ledger's that the driver did not have
	Broken                         []*goruntime.Assumption
	GraceWasCut                    bool // to WorkerGrace
	IdleInPools                    int64
	PrimarySize                    map[int]int64 // by device; absent if not known
}

// HookState is how well the hooks in a known library's pools saw a block's work. It is zero if they were never tried.
type HookState struct {
	Placed bool
	Heard  bool         // one has been called, in this check or before it
	Doubt  *doubt.Doubt // why they may have missed something
}

// WorkerGrace is the longest that a fuzzing process waits for late frees at its end.
const WorkerGrace = 500 * time.Millisecond

// Footprint is how far the process's real device memory rose, and what it kept.
type Footprint struct {
	Peak, Kept     int64
	Asked, InPools int64 // parts of Peak: live allocations, and what the driver's pools held beyond those
	Code           int64 // and another: new contexts and lazily loaded code
}

// ProcessGrowth is how the process's real device memory changed over the measured runs.
type ProcessGrowth struct {
	Grown, Explained int64   // after reclaim; the part that is any test's allocations or the driver's pools
	AfterRuns        []int64 // the growth after each run but the last
}

// Fault is an error of the device's, or a panic in one of the user's functions.
type Fault struct {
	Err         error
	OnDevice    bool
	NamesDevice bool // Err does
}

// Gauge is what counters showed.
type Gauge struct {
	Growth   map[int]int64    // by device
	Parts    []ledger.Holding // all growth, split by what is known of it; they have no site, and can be negative
	Step     int64
	Counter  string
	Fallback *doubt.Doubt // why there is no trace
}

// Injection is one run of FailEachAlloc.
type Injection struct {
	Nth, Of int          // the allocation that was to fail, and how many the first run made
	Calls   int          // how many this run made
	Before  []Allocation // those before the one that failed, up to MaxInjected
	Site    *stack.Site  // of the one that failed; nil if none did
	Doubt   *doubt.Doubt
}

// Headroom is what happened on a smaller card.
type Headroom struct {
	*ledger.Room
	Rises     map[int]int64 // by device: the most by which the process's real memory rose
	RiseDoubt *doubt.Doubt  // why Rises is not known
}

// MaxInjected is the most allocations that FailEachAlloc takes.
const MaxInjected = 1000

// Allocation is a call that could have been made to fail.
type Allocation struct {
	Site *stack.Site
	Size int64
}

// Counter is a library's own count of what it holds.
type Counter struct {
	Name          string
	Before, After int64
}

// Heap is what a block did to one context's in-kernel heap.
type Heap struct {
	Device     int
	Size, Room int64    // afterwards
	Leaked     int64    // an estimate; 0 if the heap is as it was
	Suspects   []string // the mangled names of the kernels that could have leaked it
}

// DRAM is traffic between a device's cache and its memory.
type DRAM struct{ Read, Written int64 }

// StackGrowth is the driver's enlarging of a context's kernel stack.
type StackGrowth struct {
	Kernel   string // "" if its launch was not seen
	From, To int64  // for each thread
	Bytes    int64
}

// Step is a step of reclaim.
type Step uint8

// Cheapest first.
const (
	Wait Step = iota
	Hooks
	Collect
	HooksAgain
	Trim
	Steps
)

// Holdings is what a source knows that the whole process holds.
type Holdings struct {
	Live   []ledger.Holding
	Gauged map[int]int64 // by device; nil unless the source is the gauge
	Doubt  *doubt.Doubt
	Missed int // how often the trace is known to have missed something
}

// Reclaimed is what each step of reclaim gave back to the driver.
type Reclaimed struct {
	Bytes     [Steps]int64
	Pending   *doubt.Doubt
	Simulated bool
}

// InStacks returns the bytes by which kernel stacks grew.
func (o *Outcome) InStacks() (bytes int64) {
	for _, s := range o.Stacks {
		bytes += s.Bytes
	}
	return bytes
}

// Code returns the bytes that contexts, loaded code and kernel stacks took and kept, as far as that is known.
func (o *Outcome) Code() int64 {
	bytes := o.InStacks()
	for _, h := range o.Alive {
		if !h.Warm {
			bytes += h.CodeBytes
		}
	}
	for _, size := range o.PrimarySize {
		bytes += max(size, 0)
	}
	return bytes
}
