package ledger

import (
	"slices"

	"github.com/gpumem/gpumem/internal/goruntime"
)

// A test that waits in t.Parallel does no work, so no stray is its own. Nothing
// announces a pause, so each stray looks first at the tests that could be in one.

// maxPausable bounds that look. Tests past it count as running, which can only add doubts.
const maxPausable = 1024

// watchForPause lists a new scope if it is the outermost of a test that may yet pause.
func (l *Ledger) watchForPause(s *Scope) {
	var outer Test
	if s.parent.isOpen() {
		outer = s.parent.config.Test
	}
	test := s.config.Test
	if test == nil {
		s.config.Test = outer
		return
	}
	sameTest := outer != nil && outer.ID() == test.ID()
	mayPause := test.PhaseAt(goruntime.Now) != goruntime.Unpausable
	if mayPause && !sameTest && len(l.pausable) < maxPausable {
		l.pausable = append(l.pausable, s)
	}
}

// notePauses takes the scopes of paused tests out of the tree of those that are running, and puts resumed ones back.
// It goes by the time of the call at hand, since one that was queued may be older than a pause, or than its end.
func (l *Ledger) notePauses(time int64) {
	if len(l.pausable) == 0 {
		return
	}
	l.pausable = slices.DeleteFunc(l.pausable, func(s *Scope) bool {
		phase := s.config.Test.PhaseAt(time)
		switch {
		case phase == goruntime.Paused && !s.detached:
			l.detach(s)
			l.setPaused(s, true)
			s.detached = true
			l.detached++
		case phase != goruntime.Paused && s.detached: // it has gone on, or this call is from before its pause
			l.attach(s)
			l.setPaused(s, false)
			l.overlapOthers(s)
			s.detached = false
			l.detached--
		}
		return phase == goruntime.Unpausable
	})
}

func (l *Ledger) setPaused(s *Scope, paused bool) {
	l.accrue(s)
	s.paused = paused
	if paused {
		s.pausedAt = l.clock
	} else {
		s.resumedAt = l.clock
	}
	for _, inner := range s.inner {
		l.setPaused(inner, paused)
	}
}

// wasRunning reports whether the scope was open and not paused at a time of the ledger's clock.
func (s *Scope) wasRunning(at uint64) bool {
	beforePause := s.pausedAt == 0 || at <= s.pausedAt
	afterPause := !s.paused && at > s.resumedAt
	wasOpen := at > s.start && (s.isOpen() || at <= s.end)
	return wasOpen && (beforePause || afterPause)
}

func (s *Scope) parallelDepth() int {
	if !s.isOpen() || s.config.Test == nil {
		return 0
	}
	return s.config.Test.ParallelDepth()
}
