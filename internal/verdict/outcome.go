// Package verdict holds what was measured against the limits, and words the result.
package verdict

import (
	"github.com/gpumem/gpumem/internal/heap"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/traffic"
)

// Unlimited is the value of a limit that was not given.
const Unlimited = -1

// Limits is what a check asserts.
type Limits struct {
	Leak                             int64
	Peak, Allocs, AllocBytes, Copied int64
	Ignore                           []string
	ExplicitFree                     bool
	DeviceHeap, Traffic              bool
	OwnGoroutines                    bool
	Streams                          []uintptr
	// OnlyCounts asserts nothing, but needs the counts and the peak to be exact.
	OnlyCounts bool
}

// NoLeak returns the limits of a check without options.
func NoLeak() Limits {
	return Limits{Peak: Unlimited, Allocs: Unlimited, AllocBytes: Unlimited, Copied: Unlimited}
}

// Outcome is everything that was measured of a block.
type Outcome struct {
	*ledger.Result
	Gauge      *Gauge // nil with the ledger
	Simulated  bool
	WholeSuite bool        // the block is a package's tests
	Injected   *stack.Site // the allocation that was made to fail, if any
	DeviceName func(device int) string
	ErrorName  func(code int) string

	Faults     []error // the device's error, or a panic in one of the user's functions
	Unobserved error   // why the ledger is not to be believed
	NotWaited  error
	Pending    string // why finalizers may not have run

	Gaps, CopyGaps []string // driver functions that CUPTI does not report

	Counters     []Counter
	Heaps        []heap.Change
	HeapUnsure   error
	Traffic      map[*ledger.Kernel]traffic.Bytes
	TrafficError error

	Stacks      []StackGrowth
	IdleInPools int64
	PrimarySize map[int]int64 // by device; absent if not known
}

// Gauge is what counters showed.
type Gauge struct {
	Growth map[int]int64 // by device
	Net    int64         // their sum, less what scopes inside have dealt with
	Kept   int64         // by warm-up
	Source string
	Unsure error
	Why    error // there is no ledger; nil if it was turned off
}

// Counter is a library's own count of what it holds.
type Counter struct {
	Name          string
	Before, After int64
}

// StackGrowth is the driver's enlarging of a context's kernel stack.
type StackGrowth struct {
	Kernel   string
	From, To int64 // for each thread
	Bytes    int64
}

// Verdict is the judgement of an Outcome.
type Verdict struct {
	Failure    string   // every broken limit, or ""
	Unmeasured []string // each limit that could not be measured, with the cause and the fix
	Notes      []string
	Leaks      []ledger.Holding // the survivors that are not ignored, whether or not they are allowed
	Leaked     int64
	Finalized  int64
}
