// Package gomlx checks a GoMLX model on XLA's CUDA plugin. See docs/libraries.md.
package gomlx

import (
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

var backend backends.Backend

func newBackend(t testing.TB, options pjrt.NamedValuesMap) backends.Backend {
	plugin := os.Getenv("XLA_PLUGIN")
	if plugin == "" {
		t.Skip("set XLA_PLUGIN to the path of XLA's CUDA plugin")
	}
	xla.EnableAutoInstall(false)
	made, err := xla.NewWithOptions(plugin, options)
	if err != nil {
		t.Fatal(err)
	}
	return made
}

// small is for a second backend, since by default each takes three quarters of the card.
var small = pjrt.NamedValuesMap{"preallocate": false, "memory_fraction": float32(0.05)}

func compile(on backends.Backend) *graph.Exec {
	return graph.MustNewExec(on, func(x *graph.Node) *graph.Node { return graph.Sigmoid(graph.Add(x, x)) })
}

// newModel returns a model on the package's backend, which lasts until the test's end.
func newModel(t *testing.T) *graph.Exec {
	if backend == nil {
		backend = newBackend(t, nil)
	}
	model := compile(backend)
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
	gpumemtest.Run(t, block, gpumemtest.Warmup(1), gpumemtest.Runs(10), gpumemtest.MaxPeak(8*tensorBytes))
}

func TestBackendForEachRequest(t *testing.T) {
	newModel(t)
	gpumemtest.Run(t, func() {
		own := newBackend(t, small)
		defer own.Finalize()
		model := compile(own)
		defer model.Finalize()
		predictAndFree(model)
	}, gpumemtest.Warmup(1), gpumemtest.Runs(10))
}

// A backend takes most of whichever card it sees, so it has to be made inside the check.
func TestOnASmallCard(t *testing.T) {
	gpumemtest.Check(t, gpumemtest.Headroom(2*gpumemtest.GiB))
	own := newBackend(t, nil)
	defer own.Finalize()
	model := compile(own)
	defer model.Finalize()
	predictAndFree(model)

	huge := graph.MustNewExec(own, func(x *graph.Node) *graph.Node { return graph.BroadcastToDims(x, 1024, 1024, 1024) })
	defer huge.Finalize()
	input := tensors.FromScalar(float32(1))
	defer input.MustFinalizeAll()
	if result, err := huge.Exec1(input); err == nil {
		result.MustFinalizeAll()
		t.Error("a tensor of 4 GiB fitted")
	}
}

// caught stands for Run in the tests below, which are meant to find something.
func caught(t *testing.T, block func(), says string, opts ...gpumemtest.Option) {
	r, err := gpumemtest.Measure(block, append(opts, gpumemtest.Warmup(1))...)
	if err != nil || !strings.Contains(r.Failure, says) || !strings.Contains(r.Failure, "gomlx.predict ") {
		t.Fatalf("want %q in predict; got %v and %v", says, r.Err(), err)
	}
	t.Log(r.Err())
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

// XLA keeps an executable's code, and a backend's streams, for itself. Only their growth shows that they leak.
func TestLeakedExecutablesAreCaught(t *testing.T) {
	newModel(t)
	caught(t, func() { predictAndFree(newModel(t)) }, "XLA's own, and a leak", gpumemtest.Runs(10))
}

func TestLeakedBackendsAreCaught(t *testing.T) {
	newModel(t)
	caught(t, func() {
		own := newBackend(t, small)
		t.Cleanup(own.Finalize) // too late for the check
		model := compile(own)
		defer model.Finalize()
		predictAndFree(model)
	}, "streams", gpumemtest.Runs(10))
}

func TestBrokenBudgetIsCaught(t *testing.T) {
	model := newModel(t)
	caught(t, func() { predictAndFree(model) }, "MaxPeak is 1 MiB", gpumemtest.MaxPeak(gpumemtest.MiB))
}

// BenchmarkStep is a step of gradient descent on a small layer. Compare a run with CHECK=1 to one without.
func BenchmarkStep(b *testing.B) {
	if os.Getenv("CHECK") != "" {
		gpumemtest.Check(b)
	}
	own := newBackend(b, small)
	defer own.Finalize()
	descend := graph.MustNewExec(own, func(weights *graph.Node) *graph.Node {
		loss := graph.ReduceAllMean(graph.Sigmoid(graph.MatMul(graph.OnesLike(weights), weights)))
		return graph.Sub(weights, graph.Gradient(loss, weights)[0])
	})
	defer descend.Finalize()
	weights := tensors.FromScalarAndDimensions(float32(0.01), 128, 128)
	step := func() {
		defer weights.MustFinalizeAll()
		weights = descend.MustExec1(weights)
	}
	step() // it compiles
	for b.Loop() {
		step()
	}
	weights.MustFinalizeAll()
}
