package libtorch

import (
	"os"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
)

const side, tensorBytes = 1024, 4 * gpumemtest.MiB

func forward() Tensor {
	input := Filled(side)
	defer input.Drop()
	output := input.Times(input)
	output.Mean()
	return output
}

func TestCleanTest(t *testing.T) {
	gpumemtest.Check(t)
	forward().Drop()
}

func TestCleanBlock(t *testing.T) {
	block := func() { forward().Drop() }
	gpumemtest.Run(t, block, gpumemtest.Warmup(1), gpumemtest.Runs(10), gpumemtest.MaxPeak(3*tensorBytes))
}

// caught stands for Run in the tests below, which are meant to find something.
func caught(t *testing.T, block func(), says string, opts ...gpumemtest.Option) {
	r, err := gpumemtest.Measure(block, append(opts, gpumemtest.Warmup(1))...)
	if err != nil || !strings.Contains(r.Failure, says) || !strings.Contains(r.Failure, "tensor_test.go:16") {
		t.Fatalf("want %q at the product in forward; got %v and %v", says, r.Err(), err)
	}
	t.Log(r.Err())
}

func TestLeakIsCaught(t *testing.T) {
	caught(t, func() { forward() }, "leaked 12 MiB in 3 allocations", gpumemtest.Runs(3))
}

// Beneath nonzero libtorch keeps a pinned buffer for itself, but the result is the caller's.
func TestNonzero(t *testing.T) {
	input := Filled(side)
	defer input.Drop()
	gpumemtest.Run(t, func() { input.Nonzero().Drop() })
	r, err := gpumemtest.Measure(func() { input.Nonzero() })
	if err != nil || r.Leaked != 16*gpumemtest.MiB {
		t.Errorf("want a leak of two indices for each element; got %v and %v", r.Err(), err)
	}
}

func TestBrokenBudgetIsCaught(t *testing.T) {
	caught(t, func() { forward().Drop() }, "MaxPeak is 1 MiB", gpumemtest.MaxPeak(gpumemtest.MiB))
}

// libtorch's own count includes the part of an idle block that is too small to split off. gpumem's does not.
func TestPeakDoesNotDependOnWhatLiesIdle(t *testing.T) {
	const oddSide = 2000
	peak := func() gpumemtest.Bytes { return gpumemtest.Run(t, func() { Filled(oddSide).Drop() }).Peak }
	cold := peak()
	Filled(4 * oddSide).Drop()
	if warm := peak(); cold != 4*oddSide*oddSide || warm != cold {
		t.Errorf("the peak was %v, and then %v", cold, warm)
	}
}

// libtorch answers a refusal by emptying its cache, and throws only if that does not help.
func TestOnASmallCard(t *testing.T) {
	const large, larger = 8192, 9216 // 256 and 324 MiB
	Filled(8).Drop()                 // the context is no part of this
	gpumemtest.Run(t, func() {
		Filled(large).Drop() // its slab stays in the cache
		first, fitted := TryFilled(larger)
		if !fitted {
			t.Fatal("libtorch did not recover")
		}
		defer first.Drop()
		if second, fitted := TryFilled(large); fitted {
			second.Drop()
			t.Error("580 MiB fitted")
		}
	}, gpumemtest.Headroom(512*gpumemtest.MiB), gpumemtest.ReclaimWith(EmptyCaches))
}

func TestStagingBufferIsRoundedUp(t *testing.T) {
	Filled(8).Drop()
	r, err := gpumemtest.Measure(func() { Pinned(130 * gpumemtest.MiB).Drop() },
		gpumemtest.MaxPinned(200*gpumemtest.MiB), gpumemtest.ReclaimWith(EmptyCaches))
	if err != nil || !strings.Contains(r.Failure, "held 256 MiB of pinned host memory") {
		t.Fatalf("want the rounded size; got %v and %v", r.Err(), err)
	}
	t.Log(r.Err())
}

// BenchmarkLaunches is bound by launches. Compare a run with CHECK=1 to one without.
func BenchmarkLaunches(b *testing.B) {
	if os.Getenv("CHECK") != "" {
		gpumemtest.Check(b)
	}
	small := Filled(8)
	defer small.Drop()
	small.Scale(1)
	small.Mean()
	for b.Loop() {
		small.Scale(1)
	}
}

// BenchmarkTensors is BenchmarkLaunches with a block of libtorch's pool for each launch.
func BenchmarkTensors(b *testing.B) {
	if os.Getenv("CHECK") != "" {
		gpumemtest.Check(b)
	}
	Filled(8).Drop()
	for b.Loop() {
		Filled(8).Drop()
	}
}
