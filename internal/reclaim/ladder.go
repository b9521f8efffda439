package reclaim

import (
	"errors"
	"time"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/outcome"
)

// Ladder is the steps that get memory back, cheapest first. One value serves for one climb.
type Ladder struct {
	Goal

	// Wait waits for the device, and so for the frees that are queued on its streams.
	Wait func() error
	// Hooks are the user's, from ReclaimWith.
	Hooks []func()
	// Eager runs the hooks even if nothing is left, for the copies and launches that they may have queued.
	Eager bool
	// Trim makes the driver's pools give back what is idle.
	Trim func()

	// Grace is the longest wait for late frees.
	Grace time.Duration
	// Failing reports whether the check would fail as things stand. Only then is a late free worth waiting for.
	Failing func() bool
	// GraceFirst waits before collecting, so that no late free is taken for a finalizer's.
	GraceFirst bool

	// Collecting and Collected bracket the frees that may be the doing of our garbage collection.
	Collecting func()
	Collected  func(finalizersRan bool)
	// Done, if set, is called after each step.
	Done func(step outcome.Step)

	hookErr error // once a hook has panicked, the hooks are not run again
}

// Climb waits for the device, then takes steps until nothing is left. The doubt, if any,
// says why finalizers may still be pending. The error is the device's or a hook's.
func (l *Ladder) Climb() (pending *doubt.Doubt, err error) {
	defer func() { err = errors.Join(err, l.hookErr) }()

	err = l.Wait()
	left := l.endStep(outcome.Wait)
	if !left && !l.Eager {
		return nil, err
	}

	l.runHooks()
	left = l.endStep(outcome.Hooks)
	if left && l.GraceFirst && l.needsLateFrees() {
		l.waitForLateFrees()
		left = l.endStep(outcome.Hooks)
	}
	if !left {
		return nil, err
	}

	pending, left = l.collect()
	if left && !l.GraceFirst && l.needsLateFrees() {
		l.waitForLateFrees()
		if l.Failing() && pending == nil {
			pending, left = l.collect() // a goroutine may have dropped its last reference meanwhile
		}
	}
	if !left {
		return nil, err
	}

	if err == nil {
		err = l.Wait() // a pool gives nothing back before its frees have run
	}
	l.Trim()
	l.endStep(outcome.Trim)
	return pending, err
}

// collect runs the finalizers and then the hooks, since a finalizer may only hand its memory to a cache or a queue.
func (l *Ladder) collect() (pending *doubt.Doubt, left bool) {
	var ran bool
	l.Collecting()
	defer func() { l.Collected(ran) }()
	ran, pending = Collect(l.Goal)
	left = l.endStep(outcome.Collect)
	if !left {
		return nil, false
	}
	l.runHooks()
	return pending, l.endStep(outcome.HooksAgain)
}

func (l *Ladder) needsLateFrees() bool { return l.Grace > 0 && l.Failing() }

// waitForLateFrees runs the hooks now and then, since a late free may go to a cache or a queue.
func (l *Ladder) waitForLateFrees() {
	start := time.Now()
	nextHooks := time.Millisecond
	Await(l.Grace, func() bool {
		if waited := time.Since(start); waited > nextHooks {
			l.runHooks()
			nextHooks = 2 * waited
		}
		return !l.Failing()
	})
	if l.Failing() {
		l.runHooks()
	}
}

// endStep tells Done of a step, and reports whether anything is left after it.
func (l *Ladder) endStep(step outcome.Step) (left bool) {
	if l.Done != nil {
		l.Done(step)
	}
	return l.anyLeft()
}

func (l *Ladder) runHooks() {
	if l.hookErr != nil {
		return
	}
	for _, hook := range l.Hooks {
		l.hookErr = errors.Join(l.hookErr, Guard("a ReclaimWith hook", hook))
	}
}
