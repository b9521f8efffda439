// Package reclaim gets back the memory that a program has let go of but not yet freed.
package reclaim

import (
	"errors"
	"fmt"
	"time"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/outcome"
)

// Ladder is the ways to get memory back, cheapest first.
type Ladder struct {
	Goal
	Wait  func() error
	Hooks []func()
	// Eager runs the hooks even if nothing is left, for the copies and launches that they may have queued.
	Eager bool
	Trim  func()
	// Grace is how long to wait for late frees, for as long as Failing reports that the check needs them.
	Grace   time.Duration
	Failing func() bool
	// GraceFirst waits before collecting, so that no late free is taken for a finalizer's.
	GraceFirst bool
	// Collecting and Collected bracket the frees that may be the doing of our garbage collection.
	Collecting func()
	Collected  func(finalizersRan bool)
	// Done, if set, is called after each step.
	Done func(step outcome.Step)

	hookErr error
}

// Climb waits for the device, then takes steps until nothing is left. The doubt, if any,
// says why finalizers may still be pending. The error is the device's or a hook's.
func (l *Ladder) Climb() (pending *doubt.Doubt, err error) {
	defer func() { err = errors.Join(err, l.hookErr) }()
	if err = l.Wait(); !l.goesOn(outcome.Wait) && !l.Eager {
		return nil, err
	}
	if l.runHooks(); !l.goesOn(outcome.Hooks) {
		return nil, err
	}
	if l.GraceFirst && l.waitForLateFrees() && !l.goesOn(outcome.Hooks) {
		return nil, err
	}
	pending, left := l.collect()
	if left && !l.GraceFirst && l.waitForLateFrees() && l.Failing() && pending == nil {
		pending, left = l.collect() // a goroutine may have dropped its last reference meanwhile
	}
	if !left {
		return nil, err
	}
	if err == nil {
		err = l.Wait() // a pool gives nothing back before its frees have run
	}
	l.Trim()
	l.goesOn(outcome.Trim)
	return pending, err
}

func (l *Ladder) collect() (pending *doubt.Doubt, left bool) {
	var ran bool
	l.Collecting()
	defer func() { l.Collected(ran) }()
	if ran, pending = Collect(l.Goal); !l.goesOn(outcome.Collect) {
		return nil, false
	}
	l.runHooks()
	return pending, l.goesOn(outcome.HooksAgain)
}

// waitForLateFrees reports whether it waited. A late free may go to a cache or a queue, so the hooks run now and then.
func (l *Ladder) waitForLateFrees() bool {
	if l.Grace <= 0 || !l.Failing() {
		return false
	}
	start, next := time.Now(), time.Millisecond
	Await(l.Grace, func() bool {
		if waited := time.Since(start); waited > next {
			l.runHooks()
			next = 2 * waited
		}
		return !l.Failing()
	})
	if l.Failing() {
		l.runHooks()
	}
	return true
}

func (l *Ladder) goesOn(after outcome.Step) bool {
	if l.Done != nil {
		l.Done(after)
	}
	left, _ := l.Left()
	return left
}

func (l *Ladder) runHooks() {
	if l.hookErr != nil {
		return
	}
	for _, hook := range l.Hooks {
		l.hookErr = errors.Join(l.hookErr, Guard("a ReclaimWith hook", hook))
	}
}

// Guard runs a function of the user's, and turns its panic into an error.
func Guard(what string, f func()) (err error) {
	defer func() {
		r := recover()
		if raised, ok := r.(doubt.Raised); ok {
			err = raised
		} else if r != nil {
			err = fmt.Errorf("%s panicked: %v", what, r)
		}
	}()
	f()
	return nil
}
