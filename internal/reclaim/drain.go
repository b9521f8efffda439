package reclaim

import (
	"maps"
	"sync/atomic"
	"time"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/goruntime"
)

// These are variables for the tests.
var (
	// patience is how long finalizers may go without a sign of life before we call them blocked.
	patience = 3 * time.Second
	// maxDrain is how long they may be busy without one batch of them ending.
	maxDrain = 60 * time.Second
)

// gaveUpAt is one more than the count of finished finalizers at which we last
// gave up on them, so that later checks do not each wait for the same one.
var gaveUpAt atomic.Uint64

// drain waits for the queued finalizers. The runtime counts them in batches
// of about a hundred, so their tracebacks tell slow ones from a blocked one.
func drain(queued uint64, goal Goal) *doubt.Doubt {
	state := func() (drained bool, progress uint64) {
		_, done := goruntime.CountFinalizers()
		left, progress := goal.Left()
		return done >= queued || !left, done + progress
	}
	isDrained := func() bool {
		drained, _ := state()
		return drained
	}
	if Await(handOff, isDrained) {
		return nil
	}
	_, lastProgress := state()
	tracebacks, active := goruntime.RunningFinalizers()
	progressedAt := time.Now() // when a batch last ended, or something was freed
	aliveAt := progressedAt    // when that last happened, or a finalizer was seen to run
	for {
		_, done := goruntime.CountFinalizers()
		gaveUpBefore := gaveUpAt.Load() == done+1
		blocked := !active && (gaveUpBefore || time.Since(aliveAt) > patience)
		slow := gaveUpBefore || time.Since(progressedAt) > maxDrain
		switch {
		case blocked:
			gaveUpAt.Store(done + 1)
			return &doubt.Doubt{Cause: doubt.FinalizerBlocked, Bound: int64(patience / time.Second)}
		case slow:
			gaveUpAt.Store(done + 1)
			return &doubt.Doubt{Cause: doubt.FinalizersSlow, Bound: int64(maxDrain / time.Second)}
		}
		if Await(patience/10, isDrained) {
			return nil
		}
		before := tracebacks
		tracebacks, active = goruntime.RunningFinalizers()
		if active || !maps.Equal(tracebacks, before) {
			aliveAt = time.Now()
		}
		if _, progress := state(); progress != lastProgress {
			lastProgress = progress
			progressedAt = time.Now()
			aliveAt = progressedAt
		}
	}
}
