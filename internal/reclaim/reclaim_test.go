package reclaim

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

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
		{"collect true", false, "[wait hook collect true collect false]"},
		{"nothing", false, "[wait hook collect true hook wait trim collect false]"},
	} {
		var steps []string
		step := func(name string) { steps = append(steps, name) }
		ladder := Ladder{
			Wait: func() error { step("wait"); return nil }, Hooks: []func(){func() { step("hook") }}, Eager: c.eager,
			Trim: func() { step("trim") }, Collecting: func(on bool) { step(fmt.Sprint("collect ", on)) },
			Left: func() (bool, uint64) { return !slices.Contains(steps, c.freedBy), 0 },
		}
		if pending, err := ladder.Climb(); pending != nil || err != nil || fmt.Sprint(steps) != c.want {
			t.Errorf("freed by %s: took %v, want %s (%v, %v)", c.freedBy, steps, c.want, pending, err)
		}
	}
}

func TestLadderReportsBothTheDeviceAndAHook(t *testing.T) {
	fault, calls := errors.New("a fault"), 0
	ladder := Ladder{
		Wait: func() error { return fault }, Hooks: []func(){func() { calls++; panic("oops") }},
		Trim: func() {}, Collecting: func(bool) {}, Left: func() (bool, uint64) { return true, 0 },
	}
	if _, err := ladder.Climb(); fmt.Sprint(err) != "a fault\na ReclaimWith hook panicked: oops" || calls != 1 {
		t.Errorf("got %v after %d calls", err, calls)
	}
}

type link struct{ next *link }

func TestCollectFollowsAChainOfFinalizers(t *testing.T) {
	var ran atomic.Int32
	var last *link
	for range 20 {
		last = &link{last}
		runtime.SetFinalizer(last, func(*link) { ran.Add(1) })
	}
	if pending := Collect(func() (bool, uint64) { return true, 0 }); pending != nil || ran.Load() != 20 {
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
	if pending := Collect(func() (bool, uint64) { return true, 0 }); !pending.Is(doubt.FinalizersEndless) {
		t.Errorf("got %+v", pending)
	}
}

func TestSelfTestNamesAMissingMetric(t *testing.T) {
	if missing := SelfTest(); missing != nil {
		t.Errorf("this runtime lacks %q", missing)
	}
	defer func(was []string) { doneMetrics = was }(doneMetrics)
	doneMetrics = []string{"/gc/renamed:things"}
	if missing := fmt.Sprint(SelfTest()); missing != "[the metric /gc/renamed:things]" {
		t.Errorf("got %s", missing)
	}
}
