// Package doubt lists the reasons for which something cannot be measured. Package render words them.
package doubt

import (
	"errors"

	"github.com/gpumem/gpumem/internal/known"
)

// ErrUnavailable is in each error that comes from a doubt.
var ErrUnavailable = errors.New("could not measure")

// Doubt is a cause, with the facts that its wording needs. A nil *Doubt is none.
type Doubt struct {
	Cause        Cause
	Device       int
	Count, Bound int64
	Names        []string
	Err          error
	Library      *known.Library
	Because      *Doubt
}

// Of returns a doubt that needs no facts.
func Of(cause Cause) *Doubt { return &Doubt{Cause: cause} }

// If returns a doubt about an error, or nil for nil.
func If(cause Cause, err error) *Doubt {
	if err == nil {
		return nil
	}
	return &Doubt{Cause: cause, Err: err}
}

// Is reports whether there is a doubt and it has this cause.
func (d *Doubt) Is(cause Cause) bool { return d != nil && d.Cause == cause }

// Raised is what a Counter's function panics with when it cannot tell.
type Raised struct {
	*Doubt
	Text string // for a caller outside a check
}

func (r Raised) Error() string { return r.Text }

// Cause is why something cannot be measured.
type Cause uint8

// The table in render/doubt.go says what each means.
const (
	Failed Cause = iota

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

	Strays
	StrayLeak
	StrayFinalized
	StrayNotInjected
	StrayMisuse
	LabelLost
	UnseenStream
	ParallelSubtests
	FuzzWorker
	Queued

	PoolOn
	PoolUnknown
	PinnedPool
	SlabCounted
	SlabGrowth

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

	NoInjector
	InjectionRefused
	InjectionIgnored
	NothingToFail
	FewerAllocations

	FinalizersEndless
	FinalizerBlocked
	FinalizersSlow

	SnapshotEmpty
	SnapshotsDiffer
	SnapshotsBlind

	Causes
)
