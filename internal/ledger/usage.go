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
}

func (t Tally) plus(o Tally) Tally { return Tally{t.Allocated.Plus(o.Allocated), t.Copied + o.Copied} }

func (t Tally) minus(o Tally) Tally {
	return Tally{Amount{t.Allocated.Count - o.Allocated.Count, t.Allocated.Bytes - o.Allocated.Bytes}, t.Copied - o.Copied}.atLeast(Tally{})
}

func (t Tally) atMost(o Tally) Tally { return t.minus(t.minus(o)) }

func (t Tally) atLeast(o Tally) Tally {
	return Tally{
		Amount{max(t.Allocated.Count, o.Allocated.Count), max(t.Allocated.Bytes, o.Allocated.Bytes)},
		max(t.Copied, o.Copied),
	}
}

// Counts is what budgets are about.
type Counts struct {
	Total Tally
	Worst Tally // each figure from the run in which it was highest
	Peak  int64
}

// Alive is what a scope leaves.
type Alive struct {
	Survivors   []Holding
	Kept        []Holding // by warm-up
	Doubted     []Holding // they may be another test's
	Noted       []Holding // slabs, and what known libraries keep for themselves
	MoreDoubted bool      // than are listed
}

// Usage is the ledger's record of a closed scope.
type Usage struct {
	Counts
	WithDoubted      Counts // as they would be if every doubted event were the scope's
	DoubtedFinalized bool
	Runs             int
	Pinned           int64

	Alive

	Sites    []SiteUse // in no order
	Streams  []StreamUse
	Kernels  []KernelUse
	Timeline Timeline
	Contexts []uintptr

	Doubt         *doubt.Doubt // why any figure may be too low
	CopyDoubt     *doubt.Doubt // why the copies may be wrong
	Overlapped    bool         // an unrelated scope was open at some time
	Partial       bool         // the counts lack the work of some inner scopes, as Config.LeaksOnly allows
	SlabCounted   bool         // a slab was recognised too late to take it out of the counts
	LeftOut       Tally        // strays that it does not take
	UnseenStreams []uintptr    // of Config.Streams
	Misuses       []Misuse
	Pools         map[*known.Library]PoolState
	UsedPool      bool
	LoadedCode    Amount
	Primaries     []int // devices whose primary context it started
}

// SiteUse is what one call site did.
type SiteUse struct {
	Site                                 *stack.Site
	Allocated, AtPeak, Finalized, Copied Amount

	live  Amount
	peaks uint64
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
