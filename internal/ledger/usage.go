package ledger

import (
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/stack"
)

// Amount is some allocations or copies.
type Amount struct {
	Count int
	Bytes int64
}

func (a *Amount) add(bytes int64) { a.Count, a.Bytes = a.Count+1, a.Bytes+bytes }

// Plus returns the sum of two amounts.
func (a Amount) Plus(b Amount) Amount { return Amount{a.Count + b.Count, a.Bytes + b.Bytes} }

// Tally is what the per-run limits are about.
type Tally struct {
	Allocated Amount
	Copied    int64 // between host and device

	Pinned int64 // only for work that is shared or left out; Usage.Pinned has the scope's own
}

func (t Tally) plus(o Tally) Tally {
	return Tally{t.Allocated.Plus(o.Allocated), t.Copied + o.Copied, t.Pinned + o.Pinned}
}

// minus gives no figure below zero.
func (t Tally) minus(o Tally) Tally {
	allocated := Amount{t.Allocated.Count - o.Allocated.Count, t.Allocated.Bytes - o.Allocated.Bytes}
	return Tally{allocated, t.Copied - o.Copied, t.Pinned - o.Pinned}.atLeast(Tally{})
}

// atMost and atLeast bound each figure by itself.
func (t Tally) atMost(o Tally) Tally { return t.minus(t.minus(o)) }

func (t Tally) atLeast(o Tally) Tally {
	return Tally{
		Amount{max(t.Allocated.Count, o.Allocated.Count), max(t.Allocated.Bytes, o.Allocated.Bytes)},
		max(t.Copied, o.Copied),
		max(t.Pinned, o.Pinned),
	}
}

// Counts is what budgets are about.
type Counts struct {
	Total      Tally
	Worst      Tally // each figure from the run in which it was highest
	Peak       int64
	PinnedPeak int64
}

func (c *Counts) addRun(run Tally) {
	c.Total = c.Total.plus(run)
	c.Worst = c.Worst.atLeast(run)
}

// Usage is the ledger's record of a closed scope.
type Usage struct {
	Counts                 // of the work that is surely the scope's
	WithShared      Counts // as they would be if all shared work were the scope's
	SharedFinalized bool   // a finalizer freed something that may be the scope's
	Runs            int
	Pinned          int64

	Alive      []Holding // all that may be the scope's and has not been freed, largest first
	MoreShared bool      // than Alive lists
	Turnover   []Holding // what outlived its run or was garbage, and has been freed; these have no Amount
	Scope      *Scope    // which has closed

	BlocksInNewSlabs map[string]int64 // live bytes in the slabs that its runs added, by the slabs' Site.Line

	Sites    []SiteUse // in no order
	Streams  []StreamUse
	Kernels  []KernelUse
	Timeline Timeline
	Contexts []uintptr

	Doubt         *doubt.Doubt // why any figure may be too low
	CopyDoubt     *doubt.Doubt // why the copies may be wrong
	Overlapped    bool         // an unrelated scope was running at some time
	OthersCalled  bool         // a goroutine other than its own made a call, or opened a scope, meanwhile
	WasPaused     bool         // for some time it was taken to wait in t.Parallel
	Partial       bool         // the counts lack the work of some inner scopes, as Config.LeaksOnly allows
	SlabCounted   bool         // a slab was recognised too late to take it out of the counts
	LeftOut       Tally        // strays that it does not take
	LeftWorkOut   bool         // there were some, if only of pinned memory or handles
	AgeUnknown    bool         // a stray descends from its goroutine, and no census tells whether it started later
	FreedWarm     bool         // a measured run freed something that its warm-up had kept
	UnseenStreams []uintptr    // of Config.Streams
	Misuses       []Misuse     // of a Layer
	Pools         map[*known.Library]PoolState
	Room          RoomUse
	UsedPool      bool  // one of the driver's
	Primaries     []int // devices whose primary context it started

	PinnedPools PinnedPools
	MisuseNotes
}

// SiteUse is what one call site did.
type SiteUse struct {
	Site                         *stack.Site
	Allocated, Finalized, Copied Amount
	AtPeak, AtPinnedPeak         Amount

	onDevice, pinned levelShare
}

// StreamUse is what happened on one stream.
type StreamUse struct {
	Stream    uintptr
	Allocated Amount
	Copies    [3]Amount // by Direction
	Launches  int
}

// KernelUse is the launches of one kernel.
type KernelUse struct {
	*Kernel
	Launches      int
	Streams       []uintptr
	DynamicShared int64   // the most that a launch asked for
	Context       uintptr // of the last launch
}
