// Package gomlx checks a GoMLX model on XLA's CUDA plugin. See docs/libraries.md.
package gomlx

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/gomlx/go-xla/pkg/pjrt"
	"github.com/gomlx/gomlx/backends"
	"github.com/gomlx/gomlx/backends/xla"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/tensors"

	"github.com/gpumem/gpumem/gpumemtest"
)

const tensorBytes = 4 * gpumemtest.MiB

// allocator is the switch: with "cuda_async" or "platform", every buffer reaches the driver. "bfc" is XLA's own pool.
var allocator = os.Getenv("XLA_ALLOCATOR")

var backend backends.Backend

func newModel(t *testing.T) *graph.Exec {
	plugin := os.Getenv("XLA_PLUGIN")
	if plugin == "" {
		t.Skip("set XLA_PLUGIN to the path of XLA's CUDA plugin")
	}
	if backend == nil {
		if allocator == "" {
			allocator = "cuda_async"
		}
		xla.EnableAutoInstall(false)
		options := pjrt.NamedValuesMap{"allocator": allocator, "preallocate": false, "memory_fraction": float32(0.05)}
		var err error
		backend, err = xla.NewWithOptions(plugin, options)
		if err != nil {
			t.Fatal(err)
		}
	}
	model := graph.MustNewExec(backend, func(x *graph.Node) *graph.Node { return graph.Sigmoid(graph.Add(x, x)) })
	t.Cleanup(model.Finalize)
	return model
}

func predict(model *graph.Exec) *tensors.Tensor {
	input := tensors.FromScalarAndDimensions(float32(1), 1024, 1024)
	defer input.MustFinalizeAll()
	return model.MustExec1(input)
}

func predictAndFree(model *graph.Exec) { predict(model).MustFinalizeAll() }

func TestCleanTest(t *testing.T) {
	gpumemtest.Check(t)
	predictAndFree(newModel(t))
}

func TestCleanBlock(t *testing.T) {
	model := newModel(t)
	block := func() { predictAndFree(model) }
	gpumemtest.Run(t, block, gpumemtest.Warmup(1), gpumemtest.Runs(3), gpumemtest.MaxPeak(8*tensorBytes))
}

// caught stands for Run in the tests below, which are meant to find something.
func caught(t *testing.T, block func(), says string, opts ...gpumemtest.Option) {
	r, err := gpumemtest.Measure(block, append(opts, gpumemtest.Warmup(1))...)
	switch {
	case allocator == "bfc" && errors.Is(err, gpumemtest.ErrUnavailable) && r.Err() == nil:
		t.Log(err)
	case err != nil, !strings.Contains(r.Failure, says), !strings.Contains(r.Failure, "gomlx.predict "):
		t.Errorf("want %q in predict; got %v and %v", says, r.Err(), err)
	default:
		t.Log(r.Err())
	}
}

func TestLeakIsCaught(t *testing.T) {
	model := newModel(t)
	var history []*tensors.Tensor
	remember := func() { history = append(history, predict(model)) }
	caught(t, remember, "leaked 12 MiB in 3 allocations", gpumemtest.Runs(3))
	for _, kept := range history {
		kept.MustFinalizeAll()
	}
}

func TestBrokenBudgetIsCaught(t *testing.T) {
	model := newModel(t)
	caught(t, func() { predictAndFree(model) }, "MaxPeak is 1 MiB", gpumemtest.MaxPeak(gpumemtest.MiB))
}
