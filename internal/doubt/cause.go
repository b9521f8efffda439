package doubt

// Cause is why something cannot be measured.
type Cause uint8

// The table in render/causes.go says what each means.
const (
	// Any error, in its own words.

	Failed Cause = iota

	// There is no device to measure, or no way to trace it.

	NotLinux
	NoCgo
	NoGPU
	NoSimulator
	NoPrimaryContext
	RuntimeChanged
	CUPTIOff
	CUPTITaken
	CUPTIUnusable
	NoContext

	// The trace has missed something, or the driver does not tell it.

	TraceBroken
	QueueFull
	Busy
	Capturing
	Unreported
	UnknownFunction
	GraphEdited
	GraphConditional
	GraphUnseen
	GraphDeviceLaunch
	Unexplained
	NoOwnFigure
	FootprintShared
	NoDescendants
	CopyUnplaced

	// It is not known whose some work is, or whether the check has seen all of its own.

	Strays
	StrayLeak
	StrayFinalized
	StrayNotInjected
	StrayMisuse
	LabelLost
	AgeUnknown
	UnseenStream
	ParallelSubtests
	FuzzWorker
	Queued

	// A library's pool hides what is in use.

	PoolOn
	PoolUnknown
	HookUnplaced // from this to BlockUnplaced, each is the Because of a PoolOn or a PoolUnknown
	HookDisagrees
	HookBypassed
	BlockUnplaced
	BlocksOffStreams
	BlocksOfThreads
	PinnedPool
	PinnedReused
	PinnedUntraced
	SlabCounted
	SlabGrowth

	// The gauge's counters cannot tell.

	NoFigure
	ContextGone
	ContextNew
	ContextChanged
	ContextUnfound
	GraphGrew
	NotListed
	SharedDevice
	Overlapped
	FreedOlder
	WhoseGrowth
	WithinStep

	// A probe cannot measure the in-kernel heap or DRAM traffic.

	Simulated
	UnwatchedContext
	ContextEnded
	HeapShared
	HeapFull
	HeapResized
	HeapGrew
	HeapTooLarge
	TrafficInUse
	TrafficShared
	TrafficInGraph
	TrafficTooLong
	TrafficMismatch
	NoProfiler
	NotOnePass
	NoValue
	NoPrivilege
	ProfilerBusy
	ProfilerFailed

	// FailEachAlloc or Headroom cannot make the right allocations fail.

	NoInjector
	InjectionRefused
	InjectionIgnored
	PoolNotInjected
	NothingToFail
	FewerAllocations
	StrayRoom
	Unanswered
	Overdrawn
	FreedUnseen
	OthersSlab
	Starved

	// Reclaim gave up on finalizers that may yet free something.

	FinalizersEndless
	FinalizerBlocked
	FinalizersSlow

	// Two snapshots cannot be compared.

	SnapshotEmpty
	SnapshotsDiffer
	SnapshotsBlind

	// Causes is how many there are.
	Causes
)
