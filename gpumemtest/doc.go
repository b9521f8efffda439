// Package gpumemtest fails a test whose CUDA code leaks device memory or exceeds
// a budget, and names the bytes and the line.
//
//	func TestForward(t *testing.T) {
//		gpumemtest.Check(t)
//		model.Forward(input)
//	}
//
// It records every allocation and free that reaches the CUDA driver, from any library in the
// process, with its stack. A leak is memory or a handle (a stream, an event, a module, a graph,
// a context) that the block made and that is still alive after reclaim: a wait for the device,
// then finalizers and cleanups. Freeing something older hides no leak, and neither another
// process nor a parallel test causes one.
//
// A pool's slabs, what libtorch, XLA and ggml hold for themselves, and lazily loaded code are kept: a note gives
// their amount and line. They become a leak if each of the last three runs adds to them, which takes [Runs] to see.
//
// # Choosing a check
//
//   - [Check] covers the rest of a test, and [Run] one block.
//   - [CheckMain] covers a whole package from TestMain.
//   - [FailEachAlloc] covers a block's out-of-memory paths.
//   - [AllocsPerRun], [Benchmark] and [Measure] give figures and assert nothing.
//   - The command "go tool gpumem test" covers packages that do not mention gpumem.
//   - [TakeSnapshot] and [Diff] compare all that the process holds at two moments.
//
// With no [Option] a check means "no leak". [MaxPeak], [MaxAllocs], [MaxAllocBytes], [MaxCopied], [MaxPinned]
// and [MaxFootprint] add budgets, and [Baseline] takes some from a file. [Headroom] runs
// the block as if the card were smaller. For a library that fills
// a cache on first use, give Run [Warmup]; for one that has its own pool, see [NewPool].
// The pools of libtorch, XLA (beneath GoMLX) and ggml (beneath llama.cpp) need nothing: each block counts.
//
// # Could not measure
//
// A check never passes without having measured. With no GPU, with no CUDA context in the
// process, or with a limit that cannot be measured, it skips the test and says why.
//
//	GPUMEM_DEVICE=gpu   whatever would skip fails: set this in GPU CI
//	GPUMEM_DEVICE=sim   use the simulated device, which runs no kernel
//	GPUMEM_CUPTI=PATH   load this libcupti instead of searching for one
//	GPUMEM_CUPTI=off    use counters instead of tracing: growth only, in steps of 2 MiB
//	GPUMEM_STACK=full   print every frame
//	GPUMEM_UPDATE=1     record baselines instead of comparing them
//
// To see what a machine can measure, run
//
//	go tool gpumem doctor
//
// # Parallel tests
//
// A check gets the work of the goroutine that began it and of those started beneath it, and
// never another test's. The work of shared workers and of native threads is its own while no other
// test runs. Otherwise the verdict may be a doubt, which [Context], [OwnGoroutines] or [OnlyStream] removes.
// If such work is still alive after the last test, it fails the package and none of the tests.
//
// # Limits
//
// A check does not see inside another pool that it has not been told of, child processes, the C heap, the in-kernel
// heap without [DeviceHeap], or allocations from before the first use of this package or of
// cudaglue. It needs Linux and cgo, and skips elsewhere. It refuses to run in a synctest bubble.
package gpumemtest
