package libtorch

import (
	"errors"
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
	poolIsOn := os.Getenv("PYTORCH_CUDA_ALLOC_CONF")+os.Getenv("PYTORCH_NO_CUDA_MEMORY_CACHING") == ""
	r, err := gpumemtest.Measure(block, append(opts, gpumemtest.Warmup(1))...)
	switch {
	case poolIsOn && errors.Is(err, gpumemtest.ErrUnavailable) && r.Err() == nil:
		t.Log(err)
	case err != nil, !strings.Contains(r.Failure, says), !strings.Contains(r.Failure, "tensor_test.go:17"):
		t.Errorf("want %q at the product in forward; got %v and %v", says, r.Err(), err)
	default:
		t.Log(r.Err())
	}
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
