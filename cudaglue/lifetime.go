package cudaglue

import (
	"errors"
	"fmt"
	"sync/atomic"
)

// lifetime keeps a driver handle valid while calls use it: given a stale one, the driver may crash.
type lifetime struct {
	what    string
	release func() error
	state   atomic.Int64 // twice the calls in progress, plus one once closed
}

var errUnopened = errors.New("a nil or zero value was used; check the error of the call that should have made it")

func (l *lifetime) enter() error {
	if l == nil || l.release == nil {
		return errUnopened
	}
	for {
		state := l.state.Load()
		if state&1 != 0 {
			return fmt.Errorf("the %s was %w", l.what, ErrClosed)
		}
		if l.state.CompareAndSwap(state, state+2) {
			return nil
		}
	}
}

func (l *lifetime) leave() {
	if l.state.Add(-2) == 1 {
		_ = l.release() // Close has returned, so there is nobody to tell
	}
}

// close releases the handle now, or else when the last call in progress ends.
func (l *lifetime) close() error {
	if err := l.enter(); err != nil {
		return err
	}
	l.state.Or(1)
	if l.state.Add(-2) == 1 {
		return l.release()
	}
	return nil
}
