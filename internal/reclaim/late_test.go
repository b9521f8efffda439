package reclaim

import (
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// untilFinalized returns an object, and the goal that its finalizer has run.
func untilFinalized() (*link, Goal) {
	var freed atomic.Bool
	object := &link{}
	runtime.SetFinalizer(object, func(*link) { freed.Store(true) })
	return object, Goal{Left: func() (bool, uint64) { return !freed.Load(), 0 }, Enough: everything.Enough}
}

// onlyOurCollections keeps the runtime's own collections, and older garbage, from doing a test's work.
func onlyOurCollections(t *testing.T) {
	percent := debug.SetGCPercent(-1)
	t.Cleanup(func() { debug.SetGCPercent(percent) })
	Collect(Goal{Left: everything.Left, Enough: ForOlderGarbage})
}

func TestCollectGetsBackWhatASyncPoolHeld(t *testing.T) {
	onlyOurCollections(t)
	object, goal := untilFinalized()
	var pool sync.Pool
	pool.Put(object)
	if _, pending := Collect(goal); pending != nil || goal.anyLeft() {
		t.Errorf("the object is still there: %v", pending)
	}
	runtime.KeepAlive(&pool)
}

func TestLadderCollectsWhatWasDroppedDuringTheGrace(t *testing.T) {
	onlyOurCollections(t)
	object, goal := untilFinalized()
	var held atomic.Pointer[link]
	held.Store(object)
	collected := false
	ladder := Ladder{
		Goal: goal, Grace: time.Millisecond,
		Wait: func() error { return nil }, Trim: func() {},
		Collecting: func() {}, Collected: func(bool) { collected = true },
		Failing: func() bool {
			if collected {
				held.Store(nil)
			}
			return goal.anyLeft()
		},
	}
	if pending, err := ladder.Climb(); pending != nil || err != nil || goal.anyLeft() {
		t.Errorf("the object is still there: %v, %v", pending, err)
	}
}
