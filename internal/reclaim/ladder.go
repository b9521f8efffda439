// Package reclaim gets back the memory that a program has let go of but not yet freed.
package reclaim

import (
	"errors"
	"fmt"
)

// The steps of the ladder, by the names that users see.
const (
	StepWait       = "waiting for the device"
	StepHooks      = "ReclaimWith hooks"
	StepCollect    = "finalizers and cleanups"
	StepHooksAgain = "ReclaimWith hooks again"
	StepTrim       = "trimming pools and graph memory"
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
	Done func(step string)
}

// Climb waits for the device, then takes steps until nothing is left. The warning, if any,
// says why finalizers may still be pending. The error is the device's or a hook's.
func (l *Ladder) Climb() (warning string, err error) {
	err = l.Wait()
	if !l.goesOn(StepWait) && !l.Eager {
		return "", err
	}
	hookErr := l.runHooks()
	if !l.goesOn(StepHooks) {
		return "", errors.Join(err, hookErr)
	}
	l.Collecting(true)
	defer l.Collecting(false)
	warning = Collect(l.Left)
	if !l.goesOn(StepCollect) {
		return "", errors.Join(err, hookErr)
	}
	if hookErr == nil {
		hookErr = l.runHooks()
	}
	if l.goesOn(StepHooksAgain) {
		if err == nil {
			err = l.Wait() // a pool gives nothing back before its frees have run
		}
		l.Trim()
		l.goesOn(StepTrim)
	}
	return warning, errors.Join(err, hookErr)
}

func (l *Ladder) goesOn(after string) bool {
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
