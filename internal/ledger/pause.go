package ledger

import "slices"

// A test that waits in t.Parallel does no work, so no stray is its own. Nothing
// announces a pause, so each stray looks first at the tests that could be in one.

// maxPausable bounds that look. Tests past it count as running, which can only add doubts.
const maxPausable = 1024

func (l *Ledger) watchForPause(s *Scope) {
	var around Test
	if s.parent.state != nil {
		around = s.parent.config.Test
	}
	switch test := s.config.Test; {
	case test == nil:
		s.config.Test = around
	case around != nil && around.ID() == test.ID(), len(l.pausable) == maxPausable:
	default:
		if _, ever := test.Paused(); ever {
			l.pausable = append(l.pausable, s)
		}
	}
}

func (l *Ledger) notePauses() {
	l.pausable = slices.DeleteFunc(l.pausable, func(s *Scope) bool {
		now, ever := s.config.Test.Paused()
		if now && !s.detached {
			l.detach(s)
			l.setPaused(s, true)
		} else if !now && s.detached {
			l.attach(s)
			l.setPaused(s, false)
		}
		s.detached = now
		return !ever
	})
}

func (l *Ledger) setPaused(s *Scope, on bool) {
	l.accrue(s)
	if on && !s.paused {
		l.paused++
	} else if !on && s.paused {
		l.paused--
	}
	if s.paused, s.resumed = on, l.clock; on {
		s.pausedAt = l.clock
	}
	for _, inner := range s.inner {
		l.setPaused(inner, on)
	}
}

// wasRunning reports whether the scope was open and not paused at an event.
func (s *Scope) wasRunning(at uint64) bool {
	return at > s.start && (s.pausedAt == 0 || at <= s.pausedAt || !s.paused && at > s.resumed)
}

func (s *Scope) parallelDepth() int {
	if s.state == nil || s.config.Test == nil {
		return 0
	}
	return s.config.Test.ParallelDepth()
}
