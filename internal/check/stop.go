package check

import (
	"errors"
	"fmt"
	"testing"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/env"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/render"
)

// Stop skips or fails the test, as the error and the environment say.
func Stop(t testing.TB, err error) {
	t.Helper()
	if Fails(err) {
		t.Fatal(Explain(err))
	} else {
		t.Skip(Explain(err))
	}
}

// stopAtCleanup is Stop for a cleanup function, which may not always end its goroutine.
func stopAtCleanup(t testing.TB, err error) {
	t.Helper()
	test := goruntime.TestOf(t)
	if Fails(err) {
		t.Error(Explain(err))
		return
	}
	if test.CleanupMaySkip() {
		t.Skip(Explain(err))
		return
	}
	t.Log(Explain(err))
	if !test.MarkSkipped() {
		fmt.Printf("%s: %s\n", t.Name(), Explain(err)) // the log is about to be lost
		t.SkipNow()
	}
}

// Fails reports whether an error fails a test, rather than skipping it.
func Fails(err error) bool { return !errors.Is(err, doubt.ErrUnavailable) || env.Strict() }

// Explain words an error for a test's log.
func Explain(err error) string {
	return render.Error(err, errors.Is(err, doubt.ErrUnavailable) && env.Strict())
}
