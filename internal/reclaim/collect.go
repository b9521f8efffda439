package reclaim

import (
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
	// manyRounds is how many idle ones are taken however long they last.
	manyRounds = 8
	// FewRounds is how many idle ones a check gets that passes anyway.
	FewRounds = 3
)

// maxIdleTime bounds the idle rounds after manyRounds. It is a variable for the tests.
var maxIdleTime = 10 * time.Second

// Goal is what a collection is for.
type Goal struct {
	// Left reports whether there is anything to get back, and a number that moves when something is.
	Left func() (left bool, progress uint64)
	// Enough reports whether to stop after so many collections that freed nothing.
	Enough func(idleRounds int) bool
}

func (g Goal) anyLeft() bool {
	left, _ := g.Left()
	return left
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
	_, lastProgress := goal.Left()
	progressedAt := time.Now()
	var idle, quiet int // rounds in a row
	// It takes two quiet rounds to be sure: a sync.Pool lets go of its objects at the second.
	for round := 0; quiet < 2 && !goal.Enough(idle); round++ {
		tookTooLong := idle >= manyRounds && time.Since(progressedAt) > maxIdleTime
		if idle == maxIdleRounds || tookTooLong {
			pending = &doubt.Doubt{Cause: doubt.FinalizersEndless, Count: int64(idle)}
			break
		}
		collectGarbage()
		quiet++
		if nowQueued, _ := goruntime.CountFinalizers(); nowQueued != queued {
			queued = nowQueued
			quiet = 0
			ran = true
		}
		pending = drain(queued, goal)
		if pending != nil {
			return ran, pending
		}
		left, progress := goal.Left()
		if !left {
			return ran, nil
		}
		idle++
		// Late rounds all count as idle, or other tests' frees could keep this going for ever.
		if progress != lastProgress && round < maxIdleRounds {
			lastProgress = progress
			progressedAt = time.Now()
			idle = 0
		}
	}
	if ran {
		Await(handOff, func() bool { return !goal.anyLeft() || goruntime.OthersIdle() })
	}
	return ran, pending
}

// collectBlindly is for a Go that does not count finalizers.
// It gives them some time, and cannot say that it was enough.
func collectBlindly(goal Goal) (pending *doubt.Doubt) {
	nothingLeft := func() bool { return !goal.anyLeft() }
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
	if collections.begun.Load() == before { // or else another check has run one while this waited
		collections.begun.Add(1)
		runtime.GC()
	}
}
