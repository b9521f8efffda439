package render

import (
	"fmt"
	"strings"

	"github.com/gpumem/gpumem/internal/doubt"
)

// Unavailable is a doubt as an error, or nil for nil.
func Unavailable(d *doubt.Doubt) error {
	if d == nil {
		return nil
	}
	return Unmeasured(Doubt(d))
}

// Unmeasured is worded doubts as an error, or nil for none.
func Unmeasured(doubts ...string) error {
	if len(doubts) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s", doubt.ErrUnavailable, strings.Join(doubts, "\n  could not measure: "))
}

// NotExact is the error for falling back on counters where that is not allowed.
func NotExact(fallback *doubt.Doubt) error {
	return fmt.Errorf("%w exactly: %s, or set GPUMEM_CUPTI=off to accept counters",
		doubt.ErrUnavailable, Doubt(fallback))
}

// NotReclaimed is a doubt about Reclaim's figures as an error, or nil for nil.
func NotReclaimed(d *doubt.Doubt) error {
	if d == nil {
		return nil
	}
	return fmt.Errorf("%w what was given back: %s", doubt.ErrUnavailable, Doubt(d))
}

// Error is an error for a test's log. strict says that it fails the test only because of the environment.
func Error(err error, strict bool) string {
	if strict {
		return fmt.Sprintf("gpumem: %v\n  (GPUMEM_DEVICE=gpu makes that a failure.)", err)
	}
	return fmt.Sprintf("gpumem: %v", err)
}
