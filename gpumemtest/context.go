package gpumemtest

import (
	"context"
	"testing"

	"github.com/gpumem/gpumem/internal/check"
)

// Context is t.Context(), labelled for the innermost check that is open on the calling goroutine.
// A shared worker that runs a job under pprof.Do(ctx, ...) works for that check, so production
// code imports only the standard library. With no check open, the job is no other test's either.
func Context(t testing.TB) context.Context {
	return check.Label(t.Context())
}
