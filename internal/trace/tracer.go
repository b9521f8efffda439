// Package trace turns CUPTI's callbacks into the ledger's events.
package trace

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// Tracer feeds a ledger for the rest of the process's life.
type Tracer struct {
	cupti cuda.CUPTI
	// These are functions of the driver that this CUPTI is too old to report.
	unreported, unreportedCopies []string

	meter  *cuda.Meter
	driver *cuda.Driver
	ledger *ledger.Ledger
	rows   [hook.MaxIDs]*row
	broken atomic.Pointer[error]

	// No driver call is made, and the ledger's lock is never held, while taking mu.
	mu sync.Mutex
	contexts
	pools map[uintptr]pool
	green map[uintptr]int // the device of each green context
	audits
	virtual
	graphs
	kernels
	injections
	delegations
	orders

	sampling   sync.Mutex
	footprints roster[*footprint]
}

// Start subscribes to CUPTI and proves that its callbacks arrive.
func Start(driver *cuda.Driver, cupti cuda.CUPTI, l *ledger.Ledger, m *cuda.Meter) (*Tracer, error) {
	t := &Tracer{cupti: cupti, meter: m, driver: driver, ledger: l, pools: map[uintptr]pool{}, green: map[uintptr]int{}}
	t.initGraphs()
	t.blocks, t.mappings, t.descriptors = map[uintptr][]*block{}, map[uintptr][]mapping{}, map[int]descriptor{}
	if err := cmp.Or(hook.LearnGoCalls(), t.matchRows()); err != nil {
		return nil, err
	}
	callback := hook.Install(t, cupti.Symbol("cuptiGetDeviceId"))
	subscriber, err := cupti.Call("cuptiSubscribe", cuda.Out, callback, 0)
	if err != nil {
		return nil, err
	}
	err = t.enable(subscriber)
	if err == nil {
		hook.Calibrate(t.heartbeat)
		err = t.healthy()
	}
	if err != nil {
		_, _ = cupti.Call("cuptiUnsubscribe", subscriber) // nothing more can be done with this CUPTI
		return nil, err
	}
	hook.LetDetailsSleep(cupti.Symbol("cuptiEnableCallback"), subscriber)
	t.Untraced(func() {
		driver.EachFindable(func(ctx cuda.Context, _ int) { t.contextOf(&call{Call: ledger.Call{Context: ctx}}) })
	})
	return t, nil
}

// Unreported returns the driver's functions that this CUPTI is too old to report.
func (t *Tracer) Unreported() []string { return slices.Concat(t.unreported, t.unreportedCopies) }

// unversioned strips a suffix such as "_v2".
func unversioned(name string) string {
	base, _, _ := strings.Cut(name, "_v")
	return base
}

// matchRows asks CUPTI for the name of each callback, since ids differ between versions.
func (t *Tracer) matchRows() error {
	byName, known := map[string]*row{}, map[string]bool{}
	for i := range table {
		byName[table[i].name], known[unversioned(table[i].name)] = &table[i], true
	}
	seen := map[string]bool{}
	for id := 1; id < hook.MaxIDs; id++ {
		failed, out, ok := t.cupti.Invoke("cuptiGetCallbackName", cuda.DomainDriver, uintptr(id), cuda.Out)
		if !ok {
			return errors.New("the library has no CUPTI functions")
		}
		if failed != 0 {
			continue
		}
		full := cuda.GoString(out[0])
		name := strings.TrimSuffix(strings.TrimSuffix(full, "_ptsz"), "_ptds")
		r := row{name: name, action: unknown}
		if listed := byName[name]; listed != nil {
			r = *listed
		} else if !known[unversioned(name)] && (id <= lastKnownID || !mayMatter(name)) {
			continue
		}
		r.api, r.perThread = unversioned(name), name != full
		t.rows[id], seen[name] = &r, true
	}
	for _, r := range table {
		switch {
		case seen[r.name] || t.driver.Symbol(r.name) == 0:
		case r.flags()&(hook.Fallible|hook.Heartbeat) != 0:
			return fmt.Errorf("it is too old to report %s", r.name)
		case strings.HasPrefix(r.name, "cuMemcpy"):
			t.unreportedCopies = append(t.unreportedCopies, r.name)
		default:
			t.unreported = append(t.unreported, r.name)
		}
	}
	return nil
}

func (t *Tracer) enable(subscriber uintptr) error {
	on := func(domain, id int) error {
		_, err := t.cupti.Call("cuptiEnableCallback", 1, subscriber, uintptr(domain), uintptr(id))
		return err
	}
	_ = on(cuda.DomainState, cuda.StateFatal) // older versions lack it, and healthy notices silence anyway
	for _, id := range []int{cuda.ContextCreated, cuda.ContextEnding, cuda.ModuleLoaded} {
		if err := on(cuda.DomainResource, id); err != nil {
			return err
		}
	}
	for id, r := range t.rows {
		if r == nil {
			continue
		}
		hook.Watch(id, hook.Function{Flags: r.flags(), ParamsBytes: r.paramsBytes(), Pointers: r.pointers()})
		// A CUPTI that is newer than the driver refuses the functions that the driver lacks, which nobody can call.
		if err := on(cuda.DomainDriver, id); err != nil && t.driver.Symbol(r.name) != 0 {
			return fmt.Errorf("for %s, %w", r.name, err)
		}
	}
	return nil
}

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

func (t *Tracer) fail(err error) { t.broken.CompareAndSwap(nil, &err) }

// survive keeps a panic from unwinding through the driver's frames.
func (t *Tracer) survive() {
	if r := recover(); r != nil {
		t.fail(fmt.Errorf("the tracer panicked, which is a bug in gpumem: %v", r))
	}
}

// Untraced runs f, whose driver calls are gpumem's and not the program's.
func (t *Tracer) Untraced(f func()) { hook.InMode(hook.Untraced, f) }

// Handle implements hook.Handler.
func (t *Tracer) Handle(e hook.Event) (fail bool) {
	defer t.survive()
	c := call{
		result: e.Result, injected: e.Injected, queued: e.Queued, endings: e.Endings,
		params: e.Params, symbol: e.Symbol, nativeStack: e.Stack, thread: e.Thread,
	}
	c.Context = e.Context
	c.Tick = e.Tick
	if e.Queued {
		c.Who = stack.Who{Goroutine: e.Goroutine, NotCurrent: true}
		c.Device = e.Device
	}
	if e.Domain != cuda.DomainDriver {
		t.notified(&c, &e)
		return false
	}
	c.row = t.rows[e.ID]
	if e.Question {
		return t.shouldFail(&c)
	}
	t.returned(&c)
	t.sampleFootprints(&c)
	return false
}

// notified handles a notice.
func (t *Tracer) notified(c *call, e *hook.Event) {
	switch {
	case e.Domain == cuda.DomainState:
		t.fail(fmt.Errorf("CUPTI gave up: %s (error %d)", cuda.GoString(e.Symbol), e.Result))
	case e.ID == cuda.ContextCreated:
		t.contextCreated(c, e.Untraced)
	case e.ID == cuda.ContextEnding:
		t.contextEnding(c)
	case e.ID == cuda.ModuleLoaded:
		t.moduleLoaded(c, e.CodeBytes, e.Loading)
	}
}

// CatchUp implements outcome.Source.
func (*Tracer) CatchUp() { hook.CatchUp() }
