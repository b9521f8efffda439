// Package llama checks code that uses llama.cpp through yzma, a purego binding. See docs/libraries.md.
package llama

import (
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/gpumem/gpumem/gpumemtest"
)

var start = sync.OnceValue(func() error {
	if err := llama.Load(os.Getenv("YZMA_LIB")); err != nil {
		return err
	}
	llama.LogSet(llama.LogSilent())
	llama.Init()
	return nil
})

// modelFile starts llama.cpp, and returns the model's path.
func modelFile(t testing.TB) string {
	file := os.Getenv("YZMA_TEST_MODEL")
	if file == "" {
		t.Skip("set YZMA_LIB to the folder of llama.cpp's libraries, and YZMA_TEST_MODEL to a GGUF file")
	}
	if err := start(); err != nil {
		t.Fatal(err)
	}
	return file
}

// loadModel returns a model that lasts until the test's end.
func loadModel(t testing.TB) llama.Model {
	model, err := llama.ModelLoadFromFile(modelFile(t), llama.ModelDefaultParams())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = llama.ModelFree(model) })
	return model
}

type chat struct {
	t       testing.TB
	context llama.Context
}

func newChat(t testing.TB, model llama.Model) chat {
	params := llama.ContextDefaultParams()
	params.NCtx = 1024
	context, err := llama.InitFromModel(model, params)
	if err != nil {
		t.Fatal(err)
	}
	return chat{t, context}
}

func (c chat) close() { _ = llama.Free(c.context) }

// answer reads a prompt of so many tokens, and then decodes more of them one at a time.
func (c chat) answer(promptTokens int) {
	memory, err := llama.GetMemory(c.context)
	if err != nil {
		c.t.Fatal(err)
	}
	_ = llama.MemoryClear(memory, false)
	c.decode(promptTokens)
	for range 8 {
		c.decode(1)
	}
}

func (c chat) decode(tokens int) {
	status, err := llama.Decode(c.context, llama.BatchGetOne(make([]llama.Token, tokens)))
	if err != nil || status != 0 {
		c.t.Fatal("decoding:", status, err)
	}
	_ = llama.Synchronize(c.context)
}

func TestCleanTest(t *testing.T) {
	gpumemtest.Check(t)
	c := newChat(t, loadModel(t))
	defer c.close()
	c.answer(64)
}

// ggml starts cuBLAS, captures graphs and enlarges its pool as it goes. All that is kept, and goes with the context.
func TestDecodingOnALiveContext(t *testing.T) {
	c := newChat(t, loadModel(t))
	t.Cleanup(c.close)
	gpumemtest.Check(t)
	c.answer(500)
}

func TestSteadyDecodingAllocatesNothing(t *testing.T) {
	c := newChat(t, loadModel(t))
	defer c.close()
	gpumemtest.Run(t, func() { c.answer(64) }, gpumemtest.Warmup(1), gpumemtest.Runs(10), gpumemtest.MaxAllocs(0))
}

func TestModelThatDoesNotFitFailsCleanly(t *testing.T) {
	file := modelFile(t)
	gpumemtest.Check(t, gpumemtest.Headroom(gpumemtest.MiB))
	if model, err := llama.ModelLoadFromFile(file, llama.ModelDefaultParams()); err == nil {
		_ = llama.ModelFree(model)
		t.Error("the model fitted in 1 MiB")
	}
}

// caught stands for Run in the tests below, which are meant to find something.
func caught(t *testing.T, block func(), says []string, opts ...gpumemtest.Option) gpumemtest.Report {
	r, err := gpumemtest.Measure(block, opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Log(r.Err())
	for _, part := range says {
		if !strings.Contains(r.Failure, part) {
			t.Errorf("want a failure that has %q", part)
		}
	}
	return r
}

func TestForgottenFreeIsCaught(t *testing.T) {
	model := loadModel(t)
	r := caught(t, func() {
		c := newChat(t, model)
		t.Cleanup(c.close) // too late for the check
		c.answer(64)
	}, []string{"leaked", "llama.InitFromModel", "llama.newChat", "KV cache", "compute buffer"})
	if lines := strings.Count(r.Failure, "\n") + 1; lines > 25 {
		t.Errorf("the failure has %d lines, and should fit one screen", lines)
	}
}

func TestBrokenBudgetIsCaught(t *testing.T) {
	c := newChat(t, loadModel(t))
	defer c.close()
	caught(t, func() { c.answer(500) }, []string{"MaxPeak is 1 KiB", "ggml pool", "llama.chat.decode"},
		gpumemtest.Warmup(1), gpumemtest.MaxPeak(gpumemtest.KiB))
}

// BenchmarkToken decodes one token at a time. Compare a run with CHECK=1 to one without.
func BenchmarkToken(b *testing.B) {
	if os.Getenv("CHECK") != "" {
		gpumemtest.Check(b)
	}
	c := newChat(b, loadModel(b))
	defer c.close()
	c.answer(1)
	for tokens := 1; b.Loop(); tokens++ {
		if tokens%1000 == 0 {
			c.answer(1) // the context is full
		}
		c.decode(1)
	}
}
