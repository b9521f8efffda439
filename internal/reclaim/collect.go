package reclaim

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/gpumem/gpumem/internal/doubt"
)

const (
	// patience is how long finalizers may go without progress before we call them blocked.
	patience = 3 * time.Second
	// handOff is how long a worker gets for a free that a finalizer may have passed to it.
	handOff = 100 * time.Millisecond
	// A chain of finalizers needs a collection for each link, but one that re-arms itself never ends.
	maxRounds = 200
	maxTime   = 10 * time.Second
)

// stuck is one more than the count of finished finalizers at which they were last found
// blocked, so that later checks do not each wait for the same one.
var stuck atomic.Uint64

// Collect collects garbage and waits for finalizers and cleanups until nothing is left or
// none are queued. Its doubt says why some may still be pending.
func Collect(left func() (bool, uint64)) (pending *doubt.Doubt) {
	queued, firstDone := finalizers()
	start, quiet := time.Now(), 0
	// It takes two quiet rounds to be sure: a sync.Pool lets go of its objects at the second.
	for round := 0; quiet < 2; round++ {
		if round == maxRounds || time.Since(start) > maxTime {
			pending = &doubt.Doubt{Cause: doubt.FinalizersEndless, Count: int64(round)}
			break
		}
		runtime.GC()
		now, _ := finalizers()
		if quiet++; now != queued {
			queued, quiet = now, 0
		}
		if !drain(queued, left) {
			return &doubt.Doubt{Cause: doubt.FinalizerBlocked, Bound: int64(patience / time.Second)}
		}
		if remains, _ := left(); !remains {
			return nil
		}
	}
	if _, done := finalizers(); done != firstDone {
		await(handOff, func() (bool, uint64) {
			remains, progress := left()
			return !remains || othersIdle(), progress
		})
	}
	return pending
}

func drain(queued uint64, left func() (bool, uint64)) bool {
	limit := patience
	if _, done := finalizers(); stuck.Load() == done+1 {
		limit = handOff
	}
	drained := await(limit, func() (bool, uint64) {
		_, done := finalizers()
		remains, progress := left()
		return done >= queued || !remains, done + progress
	})
	if _, done := finalizers(); !drained {
		stuck.Store(done + 1)
	}
	return drained
}

// await polls until done, or until the progress that poll reports has stood still for limit.
func await(limit time.Duration, poll func() (done bool, progress uint64)) bool {
	start, moved := time.Now(), time.Now()
	var last uint64
	for pause := time.Microsecond; ; pause = min(2*pause, time.Millisecond) {
		done, progress := poll()
		if progress != last {
			last, moved = progress, time.Now()
		}
		if done || time.Since(moved) > limit || time.Since(start) > limit+maxTime {
			return done
		}
		time.Sleep(pause)
	}
}
