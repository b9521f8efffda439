package gpumemtest

import (
	"errors"
	"fmt"
	"time"

	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/outcome"
)

// Option adds a limit to one check, or changes how it measures. A check inside
// another inherits none. Of two values for the same limit, the later counts.
type Option interface{ sealed() }

type option struct {
	name  string
	taker entryPoint // the set of those that take it
	err   error
	apply func(*check.Plan)
}

func (option) sealed() {}

type entryPoint uint8

const (
	inRun entryPoint = 1 << iota
	inCheck
	inFailEachAlloc
	inCheckMain
	inReclaim

	inBlocks = inRun | inCheck | inFailEachAlloc
	inChecks = inBlocks | inCheckMain
)

var entryPointNames = map[entryPoint]string{
	inCheck: "Check", inFailEachAlloc: "FailEachAlloc", inCheckMain: "CheckMain", inReclaim: "Reclaim",
}

func newPlan(at entryPoint, opts []Option) (check.Plan, error) {
	plan := check.NewPlan()
	for i, given := range opts {
		switch o, ok := given.(option); {
		case !ok:
			return plan, fmt.Errorf("option %d is nil; leave it out", i+1)
		case o.err != nil:
			return plan, fmt.Errorf("%s: %w", o.name, o.err)
		case o.taker&at == 0:
			return plan, fmt.Errorf("%s does not take the option %s; leave it out, or use Run",
				entryPointNames[at], o.name)
		default:
			o.apply(&plan)
		}
	}
	return plan, nil
}

func atLeast[N int | Bytes](least, n N) error {
	if n < least {
		return fmt.Errorf("%d is out of range; pass %d or more", n, least)
	}
	return nil
}

func most(f outcome.Figure, limit int64) func(*check.Plan) {
	return func(p *check.Plan) { p.Max[f] = limit }
}

func require(given bool, what string) error {
	if !given {
		return errors.New("pass " + what)
	}
	return nil
}

// MaxLeak permits up to this many leaked bytes over the whole block. It permits no leaked handle.
func MaxLeak(limit Bytes) Option {
	return option{"MaxLeak", inChecks, atLeast(0, limit), most(outcome.Leaks, int64(limit))}
}

// MaxPeak is the most device memory that the block's own allocations may hold at once.
func MaxPeak(limit Bytes) Option {
	return option{"MaxPeak", inBlocks, atLeast(0, limit), most(outcome.Peak, int64(limit))}
}

// MaxFootprint is the most that the process's real device memory, as nvidia-smi shows it, may rise during
// the measured runs: with pools' reserves, rounding and what the driver and libraries keep out of sight.
// It slows each driver call, and cannot be measured while another test uses the GPU.
func MaxFootprint(limit Bytes) Option {
	return option{"MaxFootprint", inBlocks, atLeast(0, limit), most(outcome.FootprintPeak, int64(limit))}
}

// MaxPinned is the most pinned host memory, allocated or registered, that the block's own allocations may hold at once.
// A pinned tensor of libtorch's counts as what its pool takes for it, which is rounded up.
// What the block pins without a stream counts even under OnlyStream, and is then in Report.Pinned too.
func MaxPinned(limit Bytes) Option {
	return option{"MaxPinned", inBlocks, atLeast(0, limit), most(outcome.PinnedPeak, int64(limit))}
}

// MaxAllocs is the most device allocations that any one run may make. ggml's scratch counts only for the peak.
func MaxAllocs(limit int) Option {
	return option{"MaxAllocs", inBlocks, atLeast(0, limit), most(outcome.Allocs, int64(limit))}
}

// MaxAllocBytes is the most device memory that any one run may allocate, freed or not.
func MaxAllocBytes(limit Bytes) Option {
	return option{"MaxAllocBytes", inBlocks, atLeast(0, limit), most(outcome.AllocBytes, int64(limit))}
}

// MaxCopied is the most that any one run may copy from host to device and back, added together.
func MaxCopied(limit Bytes) Option {
	return option{"MaxCopied", inBlocks, atLeast(0, limit), most(outcome.Copied, int64(limit))}
}

// Headroom runs the block, warm-up included, as if each device had only this much free when the check began.
// cuMemGetInfo and the device's total say so, also through the CUDA runtime, and an allocation that would not fit
// gets the driver's out-of-memory error. That fails nothing by itself: a note lists the refusals, or says how much
// room was left. Freeing older memory makes room, and a library's pool pays for its slabs, not for its blocks.
//
// Other tests' work sees the real card. Inside another check's Headroom, the tighter holds. NVML's figures do not
// change, managed memory is never refused, and what the driver keeps out of sight is only noted.
// FailEachAlloc does not take this option.
func Headroom(free Bytes) Option {
	return option{"Headroom", inRun | inCheck | inCheckMain, atLeast(0, free), most(outcome.Room, int64(free))}
}

// Warmup runs the block n times before measuring. What those runs keep is a note, and fails nothing.
func Warmup(n int) Option {
	return option{"Warmup", inRun | inFailEachAlloc, atLeast(0, n), func(p *check.Plan) { p.Warmup = n }}
}

// Runs measures n runs of the block instead of one. A failure then says whether a leak grows with each.
// It takes three to tell whether a pool's slabs, a library's own memory or lazily loaded code go on
// growing: what each of the last three runs added to is a leak, whoever holds it.
func Runs(n int) Option {
	return option{"Runs", inRun, atLeast(1, n), func(p *check.Plan) { p.Runs = n }}
}

// IgnoreLeak excuses what was allocated beneath a function, named in full as in
// "example.com/model.(*Cache).Fill", or inside a shared library such as "libcufft.so".
func IgnoreLeak(name string) Option {
	return option{
		"IgnoreLeak", inChecks, require(name != "", "the full name of a function or the name of a shared library"),
		func(p *check.Plan) { p.Ignore = append(p.Ignore, name) },
	}
}

// IgnoreHandles is IgnoreLeak for streams, events and other handles only, as a library may keep
// them for itself. Leaked bytes still fail. libtorch, XLA and ggml need it only for handles that keep growing.
func IgnoreHandles(name string) Option {
	return option{
		"IgnoreHandles", inChecks, require(name != "", "the full name of a function or the name of a shared library"),
		func(p *check.Plan) { p.IgnoreHandles = append(p.IgnoreHandles, name) },
	}
}

// Grace is how long a check that is about to report a leak waits for late frees: 500 ms by
// default, and 0 for not at all. The wait ends as soon as the memory is back. At the end
// of a fuzzing process, which Go gives a second to exit, it is at most 500 ms.
func Grace(limit time.Duration) Option {
	err := require(limit >= 0, "0 or a positive duration")
	return option{"Grace", inChecks, err, func(p *check.Plan) { p.Grace = limit }}
}

// ExplicitFree fails a block that leaves memory or handles for finalizers or cleanups to free.
func ExplicitFree() Option {
	return option{"ExplicitFree", inChecks, nil, most(outcome.Finalized, 0)}
}

// ReclaimWith names a function that makes a library give back what it has cached or queued.
// It is called before the first measured run, so that a warm cache changes no figure, and after
// the last as often as needed. With MaxCopied, DeviceHeap or Traffic that is at least once.
func ReclaimWith(flush func()) Option {
	return option{
		"ReclaimWith", inChecks | inReclaim, require(flush != nil, "a function, not nil"),
		func(p *check.Plan) { p.Hooks = append(p.Hooks, flush) },
	}
}

// Counter fails the check if a library's own count of what is in use has grown after
// reclaim. It finds leaks inside a caching allocator, which the driver never sees.
func Counter(name string, read func() int64) Option {
	return option{
		"Counter", inChecks, require(name != "" && read != nil, "a name and a function, not nil"),
		func(p *check.Plan) { p.Counters = append(p.Counters, check.Counter{Name: name, Read: read}) },
	}
}

// OwnGoroutines leaves out the work of older goroutines and native threads,
// unless it is on a stream or in a context that the block created, or runs under its Context.
// A note says how much that was. It also vouches that the block's goroutines work for no other test.
func OwnGoroutines() Option {
	return option{"OwnGoroutines", inBlocks, nil, func(p *check.Plan) { p.OwnGoroutines = true }}
}

// OnlyStream gives the check all work on a stream, whoever submits it, and keeps other work out
// of its budgets. Leaks of its own goroutines still fail it. Repeat it to name more streams.
// The stream must be alive, and the claim ends when it is destroyed.
func OnlyStream(s uintptr) Option {
	created := s > cuda.PerThreadStream
	err := require(created, "a stream that the program created, not a default stream, which all code shares")
	return option{"OnlyStream", inBlocks, err, func(p *check.Plan) { p.Streams = append(p.Streams, s) }}
}

// DeviceHeap also checks the heap from which kernels take memory with malloc or new. It runs
// a probe kernel before and after the block, and from then on the heap's size is fixed.
func DeviceHeap() Option {
	return option{"DeviceHeap", inBlocks, nil, most(outcome.HeapLeaks, 0)}
}

// Traffic fills in the DRAM bytes that each kernel read and wrote, from hardware counters.
// It takes up to 1,024 launches, and no other test may launch in the same context meanwhile.
func Traffic() Option {
	return option{"Traffic", inRun | inCheck, nil, most(outcome.Traffic, outcome.Unbounded)}
}
