package check

import (
	"context"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/stack"
)

// jobsHaveLabels is set once the program has asked for a context that says whose a job is.
var jobsHaveLabels atomic.Bool

// Label returns a context that has the label of the innermost check which is open on the calling goroutine.
func Label(ctx context.Context) context.Context {
	jobsHaveLabels.Store(true)
	return goruntime.WithLabel(ctx, ledger.Process().ScopeOf(stack.Me()).Label())
}
