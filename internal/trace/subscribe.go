package trace

import (
	"errors"
	"fmt"
	"strings"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// matchRows asks CUPTI for the name of each callback, since ids differ between versions, and finds its row.
func (t *Tracer) matchRows() error {
	byName := map[string]row{}
	mustKnowAllVersions := map[string]bool{}
	for _, r := range table {
		byName[r.name] = r
		mustKnowAllVersions[unversioned(r.name)] = r.flags()&hook.TellsMemory == 0 // no version of such a call can leak
	}
	reported := map[string]bool{}
	for id := 1; id < hook.PropertiesID; id++ {
		result, reply, ok := t.cupti.Invoke("cuptiGetCallbackName", cuda.DomainDriver, uintptr(id), cuda.Out)
		if !ok {
			return errors.New("the library has no CUPTI functions")
		}
		if result != 0 {
			continue
		}
		fullName := cuda.GoString(reply[0])
		name := strings.TrimSuffix(strings.TrimSuffix(fullName, "_ptsz"), "_ptds")
		r, listed := byName[name]
		if !listed {
			isOtherVersion := mustKnowAllVersions[unversioned(name)]
			isNewAndSuspect := id > lastKnownID && mayMatter(name)
			if !isOtherVersion && !isNewAndSuspect {
				continue
			}
			r = row{name: name, action: unknown}
		}
		r.api = unversioned(name)
		r.releases = r.flags()&hook.Releases != 0
		r.needsSite = r.flags()&(hook.Releases|hook.Fallible) != 0
		r.perThread = name != fullName
		t.rows[id] = &r
		reported[name] = true
	}
	return t.findUnreported(reported)
}

// unversioned strips a suffix such as "_v2".
func unversioned(name string) string {
	base, _, _ := strings.Cut(name, "_v")
	return base
}

// findUnreported lists the rows that the driver has and CUPTI lacks. Its error is for one that we cannot do without.
func (t *Tracer) findUnreported(reported map[string]bool) error {
	for _, r := range table {
		switch {
		case reported[r.name] || t.driver.Symbol(r.name) == 0:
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

// subscribe switches the callbacks on. If they do not arrive it unsubscribes, so that another CUPTI can be tried.
func (t *Tracer) subscribe() error {
	callback := hook.Install(t, t.cupti.Symbol("cuptiGetDeviceId"))
	subscriber, err := t.cupti.Call("cuptiSubscribe", cuda.Out, callback, 0)
	if err != nil {
		return err
	}
	err = t.enableCallbacks(subscriber)
	if err == nil {
		hook.Calibrate(t.heartbeat)
		err = t.healthy()
	}
	if err != nil {
		_, _ = t.cupti.Call("cuptiUnsubscribe", subscriber) // nothing more can be done with this CUPTI
		return err
	}
	hook.LetDetailsSleep(t.cupti.Symbol("cuptiEnableCallback"), subscriber)
	return nil
}

func (t *Tracer) enableCallbacks(subscriber uintptr) error {
	enable := func(domain, id int) error {
		_, err := t.cupti.Call("cuptiEnableCallback", 1, subscriber, uintptr(domain), uintptr(id))
		return err
	}
	_ = enable(cuda.DomainState, cuda.StateFatal) // older versions lack it, and healthy notices silence anyway
	for _, id := range []int{cuda.ContextCreated, cuda.ContextEnding, cuda.ModuleLoaded, cuda.ModuleUnloading} {
		if err := enable(cuda.DomainResource, id); err != nil {
			return err
		}
	}
	for id, r := range t.rows {
		if r == nil {
			continue
		}
		hook.Watch(id, r.function())
		err := enable(cuda.DomainDriver, id)
		// A CUPTI that is newer than the driver refuses the functions that the driver lacks, which nobody can call.
		if err != nil && t.driver.Symbol(r.name) != 0 {
			return fmt.Errorf("for %s, %w", r.name, err)
		}
	}
	hook.Watch(hook.PropertiesID, properties.function())
	for id := 1; id < hook.MaxIDs; id++ {
		result, reply, _ := t.cupti.Invoke("cuptiGetCallbackName", cuda.DomainRuntime, uintptr(id), cuda.Out)
		if result == 0 && unversioned(cuda.GoString(reply[0])) == properties.name {
			_ = enable(cuda.DomainRuntime, id) // only Headroom's total in that one function depends on it
		}
	}
	return nil
}

func (r *row) function() hook.Function {
	return hook.Function{Flags: r.flags(), ParamsBytes: r.paramsBytes(), Pointers: r.pointers()}
}
