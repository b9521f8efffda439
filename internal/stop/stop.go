// Package stop ends a test that cannot go on, and decides whether it skips or fails.
package stop

import (
	"errors"
	"testing"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/env"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/testinfo"
)

// Test skips or fails the test, as the error and the environment say.
func Test(t testing.TB, err error) {
	t.Helper()
	if Fails(err) {
		t.Fatal(Explain(err))
	} else {
		t.Skip(Explain(err))
	}
}

// AtCleanup is Test for a cleanup function. After parallel subtests it must
// not end the goroutine, or package testing would never print the result.
func AtCleanup(t testing.TB, err error) {
	t.Helper()
	switch test := testinfo.Of(t); {
	case Fails(err):
		t.Error(Explain(err))
	case test.ParallelSubtests() > 0:
		t.Log(Explain(err))
		test.MarkSkipped()
	default:
		t.Skip(Explain(err))
	}
}

// Fails reports whether an error fails a test, rather than skipping it.
func Fails(err error) bool { return !errors.Is(err, doubt.ErrUnavailable) || env.Strict() }

// Explain words an error for a test's log.
func Explain(err error) string {
	return render.Error(err, errors.Is(err, doubt.ErrUnavailable) && env.Strict())
}
