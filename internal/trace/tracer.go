package trace

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// Tracer feeds a ledger for the rest of the process's life. There is one, since CUPTI allows one subscriber.
type Tracer struct {
	cupti  cuda.CUPTI
	driver *cuda.Driver
	meter  *cuda.Meter
	ledger *ledger.Ledger
	broken atomic.Pointer[error] // why the trace can no longer be trusted

	// These do not change after Start.
	rows                         [hook.MaxIDs]*row // by the id of their callback
	unreported, unreportedCopies []string          // the driver's functions that this CUPTI is too old to report

	hooked

	sampling   sync.Mutex // guards footprints
	footprints roster[*footprint]

	// mu guards all below that is not atomic.
	mu sync.Mutex
	contexts
	audits
	virtual
	graphs
	kernels
	pools      map[uintptr]pool
	injections roster[*injection]
	shrinking
	delegations roster[*delegation]
	launchLogs  roster[*launchLog]
}

// Start subscribes to CUPTI and proves that its callbacks arrive.
func Start(driver *cuda.Driver, cupti cuda.CUPTI, l *ledger.Ledger, m *cuda.Meter) (*Tracer, error) {
	t := &Tracer{
		cupti: cupti, driver: driver, meter: m, ledger: l,
		contexts: newContexts(), virtual: newVirtual(), graphs: newGraphs(), kernels: newKernels(),
		pools: map[uintptr]pool{}, hooked: newHooked(), shrinking: shrinking{untraced: map[uintptr]ledger.Freed{}},
	}
	if err := hook.LearnGoCalls(); err != nil {
		return nil, err
	}
	if err := t.matchRows(); err != nil {
		return nil, err
	}
	if err := t.subscribe(); err != nil {
		return nil, err
	}
	// No notice will come of the contexts that are older than the trace.
	t.Untraced(func() {
		driver.EachFindable(func(ctx cuda.Context, _ int) { t.contextOf(&call{Call: ledger.Call{Context: ctx}}) })
	})
	t.hookLoaded()
	return t, nil
}

// Unreported returns the driver's functions that this CUPTI is too old to report.
func (t *Tracer) Unreported() []string { return slices.Concat(t.unreported, t.unreportedCopies) }

// Untraced runs f, whose driver calls are gpumem's and not the program's.
func (*Tracer) Untraced(f func()) { hook.InMode(hook.Untraced, f) }

// CatchUp implements outcome.Source.
func (*Tracer) CatchUp() { hook.CatchUp() }

// healthy returns why the trace can no longer be trusted, or nil.
func (t *Tracer) healthy() error {
	before := hook.Heartbeats()
	t.heartbeat()
	if hook.Heartbeats() == before {
		t.fail(errors.New("CUPTI delivers no callbacks"))
	}
	if err := t.broken.Load(); err != nil {
		return *err
	}
	return nil
}

// heartbeat makes a driver call for the sake of its callback alone.
func (t *Tracer) heartbeat() { _, _ = t.driver.Get(0, "cuDriverGetVersion", cuda.Out) }

// fail breaks the trace for good. The first reason is kept.
func (t *Tracer) fail(err error) { t.broken.CompareAndSwap(nil, &err) }
