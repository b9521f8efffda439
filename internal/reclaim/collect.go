package reclaim

import (
	"maps"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/goruntime"
)

const (
	// handOff is how long a worker gets for a free that a finalizer may have passed to it.
	handOff = 100 * time.Millisecond
	// A chain of finalizers needs a collection for each link, but one that re-arms itself never ends,
	// and nor do other tests' finalizers. These bound the collections that free nothing.
	maxIdleRounds = 200
	// manyRounds are always taken, however slow.
	manyRounds = 8
	// FewRounds are all that a check which passes anyway gets.
	FewRounds = 3
)

// These are variables for the tests.
var (
	maxIdleTime = 10 * time.Second
	// patience is how long finalizers may go without progress before we call them blocked.
	patience = 3 * time.Second
	// maxDrain is how long they may be busy without one batch of them ending.
	maxDrain = 60 * time.Second
)

// stuck is one more than the count of finished finalizers at which we last
// gave up on them, so that later checks do not each wait for the same one.
var stuck atomic.Uint64

// Goal is what a collection is for.
type Goal struct {
	// Left reports whether there is anything to get back, and a number that moves when something is.
	Left func() (left bool, progress uint64)
	// Enough reports whether to stop after so many collections that freed nothing.
	Enough func(idleRounds int) bool
}

// ForOlderGarbage is the Enough of a collection whose result no verdict waits for.
func ForOlderGarbage(idleRounds int) bool { return idleRounds >= manyRounds }

// Collect collects garbage and waits for finalizers and cleanups until nothing is left or
// none are queued. It says whether there were any, and why some may still be pending.
func Collect(goal Goal) (ran bool, pending *doubt.Doubt) {
	if !goruntime.FinalizerCounts.Holds() {
		return false, collectBlindly(goal)
	}
	queued, done := goruntime.CountFinalizers()
	ran = done < queued
	_, last := goal.Left()
	moved, idle := time.Now(), 0
	// It takes two quiet rounds to be sure: a sync.Pool lets go of its objects at the second.
	for rounds, quiet := 0, 0; quiet < 2 && !goal.Enough(idle); rounds++ {
		if idle == maxIdleRounds || idle >= manyRounds && time.Since(moved) > maxIdleTime {
			pending = &doubt.Doubt{Cause: doubt.FinalizersEndless, Count: int64(idle)}
			break
		}
		collectGarbage()
		now, _ := goruntime.CountFinalizers()
		if quiet++; now != queued {
			queued, quiet, ran = now, 0, true
		}
		if pending = drain(queued, goal); pending != nil {
			return ran, pending
		}
		left, progress := goal.Left()
		if idle++; !left {
			return ran, nil
		} else if progress != last && rounds < maxIdleRounds {
			last, moved, idle = progress, time.Now(), 0
		}
	}
	if ran {
		Await(handOff, func() bool {
			left, _ := goal.Left()
			return !left || goruntime.OthersIdle()
		})
	}
	return ran, pending
}

// collectBlindly is for a Go that does not count finalizers. It gives them some time, and cannot say that it was enough.
func collectBlindly(goal Goal) (pending *doubt.Doubt) {
	nothingLeft := func() bool {
		left, _ := goal.Left()
		return !left
	}
	for range FewRounds {
		collectGarbage()
		if Await(handOff, nothingLeft) {
			return nil
		}
	}
	return &doubt.Doubt{Cause: doubt.RuntimeChanged, Names: []string{goruntime.FinalizerCounts.Name}}
}

// collections lets checks that reclaim at the same time share one.
var collections struct {
	sync.Mutex
	begun atomic.Uint64
}

// collectGarbage returns once a collection that began after the call has ended.
func collectGarbage() {
	before := collections.begun.Load()
	collections.Lock()
	defer collections.Unlock()
	if collections.begun.CompareAndSwap(before, before+1) {
		runtime.GC()
	}
}

// drain waits for the queued finalizers. The runtime counts them in batches
// of about a hundred, so their tracebacks tell slow ones from a blocked one.
func drain(queued uint64, goal Goal) *doubt.Doubt {
	state := func() (drained bool, progress uint64) {
		_, done := goruntime.CountFinalizers()
		left, progress := goal.Left()
		return done >= queued || !left, done + progress
	}
	drained := func() bool { drained, _ := state(); return drained }
	if Await(handOff, drained) {
		return nil
	}
	_, last := state()
	seen, active := goruntime.RunningFinalizers()
	for counted, changed := time.Now(), time.Now(); ; {
		_, done := goruntime.CountFinalizers()
		known := stuck.Load() == done+1
		if !active && (known || time.Since(changed) > patience) {
			stuck.Store(done + 1)
			return &doubt.Doubt{Cause: doubt.FinalizerBlocked, Bound: int64(patience / time.Second)}
		} else if known || time.Since(counted) > maxDrain {
			stuck.Store(done + 1)
			return &doubt.Doubt{Cause: doubt.FinalizersSlow, Bound: int64(maxDrain / time.Second)}
		}
		if Await(patience/10, drained) {
			return nil
		}
		before := seen
		if seen, active = goruntime.RunningFinalizers(); active || !maps.Equal(seen, before) {
			changed = time.Now()
		}
		if _, progress := state(); progress != last {
			last, counted, changed = progress, time.Now(), time.Now()
		}
	}
}

// Await polls, ever less often, until done or until the time is up.
func Await(limit time.Duration, done func() bool) bool {
	start := time.Now()
	for pause := time.Microsecond; !done(); pause *= 2 {
		waited := time.Since(start)
		if waited >= limit {
			return false
		}
		pause = min(pause, max(time.Millisecond, waited/8), 50*time.Millisecond)
		time.Sleep(min(pause, limit-waited))
	}
	return true
}
