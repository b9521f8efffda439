package render

import (
	"github.com/gpumem/gpumem/internal/doubt"
)

const strayFix = "have shared workers run each job under pprof.Do with gpumemtest.Context(t), " +
	"or do not run these tests in parallel; " +
	"if all of this test's work is on goroutines that it starts, say so with OwnGoroutines"

// causes holds each cause and its fix, in the groups of package doubt. wordDoubt fills in the words in braces.
var causes = [doubt.Causes]string{
	doubt.Failed: "{err}",

	doubt.NotLinux: "gpumem reaches CUDA only on Linux, and this is {names}; run the test on Linux",
	doubt.NoCgo:    "this binary was built without cgo; install a C compiler and set CGO_ENABLED=1",
	doubt.NoGPU: "no GPU: {err}; run on a machine with an NVIDIA GPU and its driver, " +
		"or set GPUMEM_DEVICE=sim for the simulated device",
	doubt.NoSimulator: "the simulated device does not start: {err}",
	doubt.NoPrimaryContext: "device 0 gives no context: {err}; " +
		"check that it has memory to spare and is not in exclusive mode",
	doubt.RuntimeChanged: "gpumem relies on {names}, which {go} has changed; update gpumem, or use an earlier Go",
	doubt.CUPTIOff:       "unset GPUMEM_CUPTI=off",
	doubt.CUPTITaken:     "a profiler, a debugger or compute-sanitizer holds CUPTI; run without it",
	doubt.CUPTIUnusable: "CUPTI is not usable ({err}); install CUPTI {bound} and, if it is not found, " +
		"point GPUMEM_CUPTI at it",
	doubt.NoContext: "this process has used no CUDA context, " +
		"so the code may have fallen back on the CPU or used a child process; make it use the GPU in this process",

	doubt.TraceBroken: "{err}, so allocations may have gone unseen; " +
		"stop whatever else uses CUPTI in this process, or set GPUMEM_CUPTI=off",
	doubt.QueueFull: "native threads made over 256 MiB of events while Go could take none in, " +
		"as during package initialisation; do that work in TestMain or later",
	doubt.Busy:            "another thread has been ending a context or launching a kernel for over 10 s",
	doubt.Capturing:       "a stream capture is open, and waiting for the device would break it",
	doubt.Unreported:      "this CUPTI does not report {names}; install one that is as new as the driver",
	doubt.UnknownFunction: "the block called {names}, which this version of gpumem cannot decode; update gpumem",
	doubt.GraphEdited: "a graph's nodes were changed after they were added; " +
		"build the graph with its final copies",
	doubt.GraphConditional: "a graph has a conditional node, whose copies the device decides on; " +
		"check its body on its own",
	doubt.GraphUnseen: "a graph was built before tracing began; " +
		"start tracing earlier, with gpumemtest.CheckMain in TestMain or with cudaglue.ForTest or gpumemtest.Check " +
		"before any warm-up by hand",
	doubt.GraphDeviceLaunch: "a kernel may have launched a graph that has copies, which the driver does not report; " +
		"check that graph's launch from the host",
	doubt.Unexplained: "the driver's pools or graphs on device {device} hold {bytes} more than gpumem can " +
		"account for; if the block leaks none of that, please report it as a bug in gpumem",
	doubt.NoOwnFigure: "NVML has no working figure for this process, as in some containers and under MPS; " +
		"update the driver, or share the host's PID namespace",
	doubt.FootprintShared: "another test used the GPU meanwhile, and the process has one figure for all; " +
		"do not run this test in parallel",
	doubt.NoDescendants: "NVML does not tell what this process's descendants hold: {err}; " +
		"run without MPS, update the driver, or share the host's PID namespace",
	doubt.CopyUnplaced: "the driver did not say where a copy's memory is; run the test again",

	doubt.Strays:         "some are strays that may belong to any of several tests; " + strayFix,
	doubt.StrayLeak:      "is still alive and may belong to any of {names}; " + strayFix,
	doubt.StrayFinalized: "a finalizer freed a stray that may belong to any of several tests; " + strayFix,
	doubt.StrayNotInjected: "some allocations may belong to any of several tests, " +
		"and were not made to fail; " + strayFix,
	doubt.StrayMisuse: "a Pool was given a block that it had not handed out, " +
		"by a stray that may belong to any of several tests; " + strayFix,
	doubt.LabelLost: "pprof.Do replaced this check's profiler label, " +
		"so the work that it left out may be its own; give pprof.Do gpumemtest.Context(t)",
	doubt.AgeUnknown: "it left out the work of a goroutine that this test started, and cannot tell whether that " +
		"was before the check; start it outside the test, or give its pprof.Do gpumemtest.Context(t)",
	doubt.UnseenStream: "OnlyStream's handle {hex} was not created under the trace and had no work, " +
		"so it may be no stream; create it after gpumem's first use",
	doubt.ParallelSubtests: "the block started parallel subtests, which run only after it; " +
		"use Check in the test, or put them inside a t.Run of their own",
	doubt.FuzzWorker: "a fuzzing process ended without its verdict, or a cleared environment kept that from us; " +
		"call Check(t) inside the function that f.Fuzz runs",
	doubt.Queued: "a copy of the block's is still queued; pass ReclaimWith(gorgonia.Flush(batched))",

	doubt.PoolOn: "{library} hands out memory from a pool of its own, which hides {contents}; " +
		"{switch}{report}{aside}",
	doubt.PoolUnknown: "{library} was not traced from its start, " +
		"and may hand out memory from a pool of its own; {switch}; " +
		"if that is done, start tracing before it with gpumemtest.CheckMain{aside}",
	doubt.HookUnplaced:  "gpumem has run with {ran}, and cannot hook this {names}: {err}",
	doubt.HookDisagrees: "gpumem has run with {ran}, and this version's own count differs from its hooks' by {bytes}",
	doubt.HookBypassed:  "gpumem has run with {ran}, and this pool took a slab for a block that its hooks did not see",
	doubt.BlockUnplaced: "the driver did not say where one of its blocks lies, and gave error {count}",
	doubt.BlocksOffStreams: "{library} does not say which stream a block of its pool is for; " +
		"check it without OnlyStream",
	doubt.BlocksOfThreads: "{library} handed out memory on a thread of its own, perhaps for this check; " +
		"check it without OwnGoroutines, and not in parallel",
	doubt.PinnedPool: "{library} took {bytes} for its pool of pinned memory, " +
		"which has no switch and hides whether that is in use; empty that pool with ReclaimWith{warm}",
	doubt.PinnedReused: "{library} may have served the block from pinned memory that its pool had already; " +
		"empty that pool with ReclaimWith, and run no other test that uses it in parallel",
	doubt.PinnedUntraced: "a pool may have served the block from pinned memory that is older than the trace; " +
		"start tracing before the pool is used, with gpumemtest.CheckMain in TestMain",
	doubt.SlabCounted: "a pool's slab was allocated long before its first block, and was counted; " +
		"fill the pool before the check{warm}",
	doubt.SlabGrowth: "memory grew by {bytes}, and counters do not say how much of that is a pool's new slabs",

	doubt.NoFigure:    "counters do not show that: {because}",
	doubt.ContextGone: "device {device}'s context is gone, which would hide a leak",
	doubt.ContextNew: "device {device} got its context inside the block, " +
		"and that cannot be told from a leak; open it first{warm}",
	doubt.ContextChanged: "device {device}'s context or counter changed in mid-block",
	doubt.ContextUnfound: "this process uses device {device} in a context that counters cannot find, " +
		"such as another thread's own",
	doubt.GraphGrew:    "device {device}'s graph memory grew, and counters do not say whether it is still in use",
	doubt.NotListed:    "free memory may be another process's doing, and {err}",
	doubt.SharedDevice: "other processes use the device, and NVML has no working figure for this one",
	doubt.Overlapped:   "another test's check was open at the same time, and counters cannot tell the two apart",
	doubt.FreedOlder:   "the block freed older memory, which could hide a leak",
	doubt.WhoseGrowth:  "memory grew by {bytes}, and counters do not say whose it is",
	doubt.WithinStep:   "memory grew by {bytes}, which is within one step of MaxLeak",

	doubt.Simulated: "the simulated device runs no kernel; run this test on a GPU",
	doubt.UnwatchedContext: "the block launched kernels in a context that did not exist when it began, " +
		"or that its warm-up did not use; open the context first{warm}",
	doubt.ContextEnded: "a context ended in mid-block; close it after the check",
	doubt.HeapShared: "another test launched kernels that may use the same heap; " +
		"do not run it in parallel with this one",
	doubt.HeapFull: "the heap was full before the block, so a leak would not show; " +
		"fix the earlier leak, or run this test alone",
	doubt.HeapResized: "the heap's size changed in mid-block; set it before the check",
	doubt.HeapGrew: "the heap has more room than before, as when the block frees older blocks, " +
		"and that could hide a leak; allocate and free inside the block",
	doubt.HeapTooLarge: "the heap is larger than the {bound} GiB that the probe takes on; " +
		"test with a smaller one",
	doubt.TrafficInUse: "another check is using the hardware counters; do not run two with Traffic at once",
	doubt.TrafficShared: "another test launched kernels in the same context; " +
		"do not run it in parallel with this one",
	doubt.TrafficInGraph:  "the counters do not tell a graph's kernels apart; launch them one by one",
	doubt.TrafficTooLong:  "the block made {count} launches, and the limit is {bound}; measure a shorter block",
	doubt.TrafficMismatch: "the counters saw {count} kernels where the block launched {bound}; run the test alone",
	doubt.NoProfiler:      "this CUPTI has no range profiler; install CUPTI 12.6 or later",
	doubt.NotOnePass: "this GPU cannot count reads and writes in one pass, and the block is never rerun; " +
		"use Nsight Compute",
	doubt.NoValue: "the hardware counters gave no value for a launch; " +
		"run the test again with the GPU to itself",
	doubt.NoPrivilege: "{err}; this user may not read GPU counters: run with CAP_SYS_ADMIN, " +
		"or load the driver with NVreg_RestrictProfilingToAdminUsers=0",
	doubt.ProfilerBusy: "{err}; something else holds the GPU's counters: stop the other profiler or pause DCGM",
	doubt.ProfilerFailed: "{err}; check that libnvperf_host.so is beside libcupti and that Nsight Compute can " +
		"profile this GPU",

	doubt.NoInjector: "only the ledger can make an allocation fail: {because}",
	doubt.InjectionRefused: "this CUPTI does not let an allocation be made to fail ({err}); " +
		"point GPUMEM_CUPTI at another version",
	doubt.InjectionIgnored: "the driver let allocation {count} succeed although it was made to fail; " +
		"try another version of CUPTI",
	doubt.PoolNotInjected: "{library} hands out memory from a pool of its own, whose blocks cannot be made to fail; " +
		"{switch}",
	doubt.NothingToFail: "the block made no allocation that could fail; " +
		"pass one that allocates from the driver in each run",
	doubt.FewerAllocations: "the allocation at {names} was never made to fail, " +
		"since later runs made other or fewer allocations than the first, which made {count}; " +
		"make the block allocate alike in each run{warm}",
	doubt.StrayRoom: "some calls may belong to any of several tests, and saw the real card; " + strayFix,
	doubt.Unanswered: "a thread waited too long for gpumem, and its call saw the real card; " +
		"run the test again on a machine that is less busy, and not during package initialisation",
	doubt.Overdrawn: "an allocation that did not fit succeeded, since it began before the check, " +
		"its pool is on another device than its stream, or this CUPTI cannot refuse it; " +
		"start the work inside the check, or try another version of CUPTI",
	doubt.OthersSlab: "the block held more than the headroom, perhaps in a slab that its pool took for other work; " +
		"do not run it in parallel with tests that use that pool, and leave none of its threads out",
	doubt.Starved: "may be a leak that stopped only because Headroom had no room left for a later run, " +
		"at {names}; free it, or if it is a cache, fill that before the check and lower the headroom by as much",
	doubt.FreedUnseen: "the block freed memory that is older than the trace, and the driver does not tell its size; " +
		"start tracing earlier, with gpumemtest.CheckMain in TestMain or with gpumemtest.Check before it is allocated",

	doubt.FinalizersEndless: "finalizers or cleanups were still being queued after {count} collections",
	doubt.FinalizerBlocked: "a finalizer or cleanup has been blocked for over {bound}s, " +
		"and those behind it cannot free anything; unblock it",
	doubt.FinalizersSlow: "finalizers or cleanups were still running after {bound}s; " +
		"make them faster, or free explicitly",

	doubt.SnapshotEmpty: "a snapshot is empty; take both with TakeSnapshot",
	doubt.SnapshotsBlind: "the trace missed something between the snapshots, " +
		"such as the allocations of a graph that is older than it; use Run, which says what",
	doubt.SnapshotsDiffer: "the snapshots come from different devices or methods; take both in one process",
}
