package reclaim

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gpumem/gpumem/internal/doubt"
)

func TestLadderStopsOnceNothingIsLeft(t *testing.T) {
	for _, c := range []struct {
		freedBy string
		eager   bool
		want    string
	}{
		{"wait", false, "[wait]"},
		{"wait", true, "[wait hook]"},
		{"hook", false, "[wait hook]"},
		{"collect", false, "[wait hook collect]"},
		{"nothing", false, "[wait hook collect hook wait trim]"},
	} {
		var steps []string
		step := func(name string) { steps = append(steps, name) }
		ladder := Ladder{
			Wait:  func() error { step("wait"); return nil },
			Hooks: []func(){func() { step("hook") }},
			Eager: c.eager,
			Trim:  func() { step("trim") }, Collecting: func() { step("collect") }, Collected: func(bool) {},
			Goal: Goal{
				Left:   func() (bool, uint64) { return !slices.Contains(steps, c.freedBy), 0 },
				Enough: everything.Enough,
			},
		}
		if pending, err := ladder.Climb(); pending != nil || err != nil || fmt.Sprint(steps) != c.want {
			t.Errorf("freed by %s: took %v, want %s (%v, %v)", c.freedBy, steps, c.want, pending, err)
		}
	}
}

func TestLadderReportsBothTheDeviceAndAHook(t *testing.T) {
	fault := errors.New("a fault")
	calls := 0
	ladder := Ladder{
		Wait: func() error { return fault }, Hooks: []func(){func() { calls++; panic("oops") }},
		Trim: func() {}, Collecting: func() {}, Collected: func(bool) {}, Goal: everything,
	}
	if _, err := ladder.Climb(); fmt.Sprint(err) != "a fault\na ReclaimWith hook panicked: oops" || calls != 1 {
		t.Errorf("got %v after %d calls", err, calls)
	}
}

var everything = Goal{Left: func() (bool, uint64) { return true, 0 }, Enough: func(int) bool { return false }}

type link struct{ next *link }

func TestCollectFollowsAChainOfFinalizers(t *testing.T) {
	var ran atomic.Int32
	var last *link
	for range 20 {
		last = &link{last}
		runtime.SetFinalizer(last, func(*link) { ran.Add(1) })
	}
	if _, pending := Collect(everything); pending != nil || ran.Load() != 20 {
		t.Errorf("%d finalizers ran: %v", ran.Load(), pending)
	}
}

func TestCollectGivesUpOnAFinalizerThatRearms(t *testing.T) {
	var stop atomic.Bool
	defer stop.Store(true)
	var rearm func(*link)
	rearm = func(l *link) {
		if !stop.Load() {
			runtime.SetFinalizer(l, rearm)
		}
	}
	rearm(new(link))
	if _, pending := Collect(everything); !pending.Is(doubt.FinalizersEndless) {
		t.Errorf("got %+v", pending)
	}
}

// queue makes finalizers that all call f, in one batch of the runtime's.
func queue(n int, f func()) {
	for range n {
		runtime.SetFinalizer(new(link), func(*link) { f() })
	}
}

func TestSlowFinalizersAreNotBlocked(t *testing.T) {
	defer func(was time.Duration) { patience = was }(patience)
	patience = 100 * time.Millisecond
	var ran atomic.Int32
	queue(20, func() { time.Sleep(20 * time.Millisecond); ran.Add(1) })
	if _, pending := Collect(everything); pending != nil || ran.Load() != 20 {
		t.Errorf("%d ran: %+v", ran.Load(), pending)
	}
	unblock := make(chan struct{})
	queue(1, func() { <-unblock })
	if _, pending := Collect(everything); !pending.Is(doubt.FinalizerBlocked) {
		t.Errorf("got %+v", pending)
	}
	close(unblock)
}

func TestSlowCollectionsStillFollowAChain(t *testing.T) {
	defer func(was time.Duration) { maxIdleTime = was }(maxIdleTime)
	maxIdleTime = 0
	var ran atomic.Uint64
	var last *link
	for range 20 {
		last = &link{last}
		runtime.SetFinalizer(last, func(*link) { ran.Add(1) })
	}
	// Every fifth link frees something.
	left := func() (bool, uint64) { return ran.Load() < 20, ran.Load() / 5 }
	if _, pending := Collect(Goal{Left: left, Enough: everything.Enough}); pending != nil {
		t.Errorf("%d ran: %+v", ran.Load(), pending)
	}
}
