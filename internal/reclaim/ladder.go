// Package reclaim gets back the memory that a program has let go of but not yet freed.
package reclaim

import (
	"errors"
	"fmt"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/outcome"
)

// Ladder is the ways to get memory back, cheapest first.
type Ladder struct {
	Wait  func() error
	Hooks []func()
	// Eager runs the hooks even if nothing is left, for the copies and launches that they may have queued.
	Eager bool
	Trim  func()
	// Left reports whether there is anything to get back, and a number that moves when something is.
	Left func() (left bool, progress uint64)
	// Collecting is told when frees start and stop being the doing of our garbage collection.
	Collecting func(bool)
	// Done, if set, is called after each step.
	Done func(step outcome.Step)
}

// Climb waits for the device, then takes steps until nothing is left. The doubt, if any,
// says why finalizers may still be pending. The error is the device's or a hook's.
func (l *Ladder) Climb() (pending *doubt.Doubt, err error) {
	err = l.Wait()
	if !l.goesOn(outcome.Wait) && !l.Eager {
		return nil, err
	}
	hookErr := l.runHooks()
	if !l.goesOn(outcome.Hooks) {
		return nil, errors.Join(err, hookErr)
	}
	l.Collecting(true)
	defer l.Collecting(false)
	pending = Collect(l.Left)
	if !l.goesOn(outcome.Collect) {
		return nil, errors.Join(err, hookErr)
	}
	if hookErr == nil {
		hookErr = l.runHooks()
	}
	if l.goesOn(outcome.HooksAgain) {
		if err == nil {
			err = l.Wait() // a pool gives nothing back before its frees have run
		}
		l.Trim()
		l.goesOn(outcome.Trim)
	}
	return pending, errors.Join(err, hookErr)
}

func (l *Ladder) goesOn(after outcome.Step) bool {
	if l.Done != nil {
		l.Done(after)
	}
	left, _ := l.Left()
	return left
}

func (l *Ladder) runHooks() (err error) {
	for _, hook := range l.Hooks {
		err = errors.Join(err, Guard("a ReclaimWith hook", hook))
	}
	return err
}

// Guard runs a function of the user's, and turns its panic into an error.
func Guard(what string, f func()) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%s panicked: %v", what, r)
		}
	}()
	f()
	return nil
}
