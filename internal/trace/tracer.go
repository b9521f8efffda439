// Package trace turns CUPTI's callbacks into the ledger's events.
package trace

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/ledger"
)

// These mirror callback.h.
const (
	maxIDs = 2048

	modeOurs, modeOursFailing, modeCalibrating                                         = 1, 2, 3
	switchCaptures, switchInjections, switchSerialisers, switchDetails, switchLockstep = 0, 1, 2, 3, 4
)

// active is the process's tracer: CUPTI allows one subscriber.
var active atomic.Pointer[Tracer]

// Tracer feeds a ledger for the rest of the process's life.
type Tracer struct {
	cupti cuda.CUPTI
	// These are functions of the driver that this CUPTI is too old to report.
	unreported, unreportedCopies []string

	meter  *cuda.Meter
	driver *cuda.Driver
	ledger *ledger.Ledger
	rows   [maxIDs]*row
	broken atomic.Pointer[error]

	catchingUp sync.Mutex // taken before mu

	// No driver call is made, and the ledger's lock is never held, while taking mu.
	mu sync.Mutex
	contexts
	pools map[uintptr]pool
	green map[uintptr]int // the device of each green context
	audits
	footprints
	virtual
	graphs
	kernels
	injections
	delegations
	orders
}

// Start subscribes to CUPTI and proves that its callbacks arrive.
func Start(driver *cuda.Driver, cupti cuda.CUPTI, l *ledger.Ledger, m *cuda.Meter) (*Tracer, error) {
	t := &Tracer{cupti: cupti, meter: m, driver: driver, ledger: l, pools: map[uintptr]pool{}, green: map[uintptr]int{}}
	t.initGraphs()
	t.blocks, t.mappings, t.descriptors = map[uintptr][]*block{}, map[uintptr][]mapping{}, map[int]descriptor{}
	if err := cmp.Or(learnCgo(), t.matchRows()); err != nil {
		return nil, err
	}
	active.Store(t)
	subscriber, err := cupti.Call("cuptiSubscribe", cuda.Out, callbackAddress(cupti.Symbol("cuptiGetDeviceId")), 0)
	if err != nil {
		return nil, err
	}
	if err = t.enable(subscriber); err == nil {
		t.inMode(modeCalibrating, func() { err = t.healthy() })
	}
	if err != nil {
		_, _ = cupti.Call("cuptiUnsubscribe", subscriber) // nothing more can be done with this CUPTI
		return nil, err
	}
	startDetails(cupti.Symbol("cuptiEnableCallback"), subscriber)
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
	for id := 1; id < maxIDs; id++ {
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
		case r.flags()&(fallible|heartbeat) != 0:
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
		watch(id, r)
		// A CUPTI that is newer than the driver refuses the functions that the driver lacks, which nobody can call.
		if err := on(cuda.DomainDriver, id); err != nil && t.driver.Symbol(r.name) != 0 {
			return fmt.Errorf("for %s, %w", r.name, err)
		}
	}
	return nil
}

// healthy returns why the trace can no longer be trusted, or nil.
func (t *Tracer) healthy() error {
	before := heartbeats()
	_, _ = t.driver.Get(0, "cuDriverGetVersion", cuda.Out) // only its callback matters
	if heartbeats() == before {
		t.fail(errors.New("CUPTI delivers no callbacks"))
	}
	if err := t.broken.Load(); err != nil {
		return *err
	}
	return nil
}

func (t *Tracer) fail(err error) { t.broken.CompareAndSwap(nil, &err) }

// survive keeps a panic from unwinding through the driver's frames.
func (t *Tracer) survive() {
	if r := recover(); r != nil {
		t.fail(fmt.Errorf("the tracer panicked, which is a bug in gpumem: %v", r))
	}
}

func (t *Tracer) inMode(mode int, f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer setThreadMode(setThreadMode(mode))
	f()
}

// Untraced runs f, whose driver calls are gpumem's and not the program's.
func (t *Tracer) Untraced(f func()) { t.inMode(modeOurs, f) }

// notice is a callback that is no driver call.
type notice struct {
	domain, id, size int
	ours, asked      bool // gpumem caused it; the program is loading a module
}

func (t *Tracer) notified(c *call, n notice) {
	switch {
	case n.domain == cuda.DomainState:
		t.fail(fmt.Errorf("CUPTI gave up: %s (error %d)", cuda.GoString(c.symbol), c.result))
	case n.id == cuda.ContextCreated:
		t.contextCreated(c, n.ours)
	case n.id == cuda.ContextEnding:
		t.contextEnding(c)
	case n.id == cuda.ModuleLoaded:
		t.moduleLoaded(c, n)
	}
}
