package cudaglue_test

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/gpumem/gpumem/cudaglue"
	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestMain(m *testing.M) {
	cudatest.Prepare()
	gpumemtest.CheckMain(m)
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Error(err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestCopiesAndKernelsOnBothQueues(t *testing.T) {
	ctx := cudaglue.ForTest(t)
	stream, module := cudatest.Must(ctx.NewStream()), cudatest.Must(ctx.LoadPTX(cudatest.Kernels))
	a, b, add := cudatest.Must(ctx.Alloc(12)), cudatest.Must(stream.Alloc(12)), cudatest.Must(module.Kernel("add"))
	for _, q := range []cudaglue.Queue{ctx, stream} {
		got, want := make([]float32, 3), []float32{2, 4, 6}
		r := gpumemtest.Run(t, func() {
			check(t,
				cudaglue.CopyToDevice(q, a, []float32{1, 2, 3}),
				cudaglue.CopyToDevice(q, a, []float32{}),
				cudaglue.CopyOnDevice(q, b, a, 12),
				add.Launch(q, cudaglue.Grid{Blocks: 1, Threads: 3}, b, a, cudaglue.Scalar(uint64(b))),
				q.Wait(),
				cudaglue.CopyToHost(q, got, b))
		})
		if r.Simulated {
			want = []float32{1, 2, 3}
		}
		onItsQueue := len(r.Streams) == 1 && (r.Streams[0].Stream == stream.Handle()) == (q == stream)
		if !slices.Equal(got, want) || !onItsQueue {
			t.Errorf("got %v, want %v; the work was on %+v", got, want, r.Streams)
		}
	}
	check(t, ctx.Free(a), stream.Free(b), stream.Close(), module.Close())
}

func TestPinnedMemory(t *testing.T) {
	ctx := cudaglue.ForTest(t)
	r := gpumemtest.Run(t, func() {
		memory := cudatest.Must(ctx.AllocPinned(10))
		memory[9] = 1
		check(t, ctx.FreePinned(memory[:0]))
	})
	if r.Pinned != 10 {
		t.Errorf("Pinned is %v", r.Pinned)
	}
}

func TestLeakShowsOnlyTheCallersLines(t *testing.T) {
	ctx := cudaglue.ForTest(t)
	var p cudaglue.Ptr
	r := cudatest.Must(gpumemtest.Measure(func() { p = cudatest.Must(ctx.Alloc(1)) }))
	const caller = "github.com/gpumem/gpumem/cudaglue_test.TestLeakShowsOnlyTheCallersLines.func1"
	if got := r.Leaks[0].Stack[0].Function; got != caller {
		t.Errorf("the innermost frame is %s", got)
	}
	check(t, ctx.Free(p))
}

func TestAllocAndFreeTakeNoGoMemory(t *testing.T) {
	ctx := cudaglue.ForTest(t)
	stream := cudatest.Must(ctx.NewStream())
	if n := testing.AllocsPerRun(100, func() {
		if ctx.Free(cudatest.Must(ctx.Alloc(1))) != nil || stream.Free(cudatest.Must(stream.Alloc(1))) != nil {
			t.Fail()
		}
	}); n != 0 {
		t.Errorf("%v Go allocations a run", n)
	}
	check(t, stream.Close())
}

func TestBadInputIsAnError(t *testing.T) {
	ctx := cudaglue.ForTest(t)
	module := cudatest.Must(ctx.LoadPTX(cudatest.Kernels))
	tiled, one := cudatest.Must(module.Kernel("tiled")), cudaglue.Grid{Blocks: 1, Threads: 1}
	for _, c := range []struct {
		err  error
		says string
	}{
		{errorOf(cudaglue.Open(-1)), "no device -1"},
		{errorOf(cudaglue.Open(99)), "no device 99"},
		{errorOf(ctx.Alloc(0)), "the size is 0"},
		{errorOf(ctx.AllocPinned(-1)), "the size is -1"},
		{errorOf(ctx.Alloc(1 << 50)), "out of memory"},
		{ctx.Free(8), "CUDA_ERROR_INVALID_VALUE"},
		{ctx.FreePinned(make([]byte, 1)), "CUDA_ERROR_INVALID_VALUE"},
		{cudaglue.CopyToDevice(ctx, 0, []int32{1}), "CUDA_ERROR_INVALID_VALUE"},
		{cudaglue.CopyToHost(nil, []int32{1}, 0), "nil or zero value"},
		{ctx.Do(nil), "nil"},
		{errorOf(ctx.LoadPTX(".version 6.4\n.target sm_52\n.entry broken( {")), "ptxas"},
		{errorOf(module.Kernel("absent")), `no kernel "absent"`},
		{tiled.Launch(ctx, cudaglue.Grid{}), "at least one block"},
		{tiled.Launch(ctx, cudaglue.Grid{Blocks: 1, Threads: 5000}, cudaglue.Ptr(0)), "CUDA_ERROR_INVALID_VALUE"},
		{tiled.Launch(ctx, one), "takes 1 arguments, not 0"},
		{tiled.Launch(ctx, one, cudaglue.Scalar[int32](1)), "takes 8 bytes, not 4"},
		{tiled.Launch(ctx, one, nil), "an argument is nil"},
		{errorOf((*cudaglue.Context)(nil).Alloc(1)), "nil or zero value"},
		{errorOf(new(cudaglue.Stream).Alloc(1)), "nil or zero value"},
		{new(cudaglue.Kernel).Launch(ctx, one), "nil or zero value"},
	} {
		if c.err == nil {
			t.Errorf("no error that says %q", c.says)
			continue
		}
		cudatest.Contains(t, c.err.Error(), "cudaglue: ", c.says)
	}
	if _, err := ctx.Alloc(1 << 50); !errors.Is(err, cudaglue.ErrOutOfMemory) {
		t.Errorf("%v is not ErrOutOfMemory", err)
	}
	check(t, module.Close())
}

func TestUseAfterCloseIsAnError(t *testing.T) {
	shared, ctx := cudaglue.ForTest(t), cudatest.Must(cudaglue.Open(0))
	stream, module := cudatest.Must(shared.NewStream()), cudatest.Must(shared.LoadPTX(cudatest.Kernels))
	kernel := cudatest.Must(module.Kernel("nothing"))
	check(t, ctx.Close(), stream.Close(), module.Close())
	for i, err := range []error{
		ctx.Close(), errorOf(ctx.Alloc(1)), ctx.Free(0), ctx.Wait(),
		ctx.Do(func() error { return nil }), errorOf(ctx.LoadPTX("")),
		stream.Close(), errorOf(stream.Alloc(1)), cudaglue.CopyToDevice(stream, 0, []byte{1}),
		module.Close(), errorOf(module.Kernel("add")), kernel.Launch(shared, cudaglue.Grid{Blocks: 1, Threads: 1}),
	} {
		if !errors.Is(err, cudaglue.ErrClosed) {
			t.Errorf("call %d gave %v", i, err)
		}
	}
	check(t, shared.Close(), cudaglue.ForTest(t).Wait())
}

func TestCloseWhileOthersCall(t *testing.T) {
	ctx := cudaglue.ForTest(t)
	gpumemtest.Check(t)
	stream := cudatest.Must(ctx.NewStream())
	var started, callers sync.WaitGroup
	started.Add(8)
	for range 8 {
		callers.Go(func() {
			err := stream.Wait()
			for started.Done(); err == nil; runtime.Gosched() {
				err = stream.Wait()
			}
			if !errors.Is(err, cudaglue.ErrClosed) {
				t.Error(err)
			}
		})
	}
	started.Wait()
	check(t, stream.Close())
	callers.Wait()
}

func TestDoRestoresTheThreadsContext(t *testing.T) {
	ctx, g := cudaglue.ForTest(t), cudatest.Open(t)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	bare, own := g.In(0), errors.New("its own error")
	expect := func(want uintptr) {
		t.Helper()
		if got := bare.Make("cuCtxGetCurrent"); got != want {
			t.Errorf("the current context is %#x, want %#x", got, want)
		}
	}
	if err := ctx.Do(func() error { expect(g.Context); return own }); !errors.Is(err, own) {
		t.Errorf("Do returned %v", err)
	}
	expect(0)
	defer func() {
		if recover() == nil {
			t.Error("Do recovered a panic")
		}
		expect(0)
	}()
	check(t, ctx.Do(func() error { panic("oops") }))
}

func TestClosingTheContextHidesNoLeak(t *testing.T) {
	want := cudatest.Want{Status: "FAIL", Says: []string{"leaked 1 B", "released only by context teardown"}}
	cudatest.Child(t, want, func(t *testing.T) {
		gpumemtest.Check(t)
		ctx := cudatest.Must(cudaglue.Open(0))
		cudatest.Must(ctx.Alloc(1))
		check(t, ctx.Close())
	})
}

func TestForTestSkipsWithoutAGPU(t *testing.T) {
	want := cudatest.Want{
		Env:    []string{"GPUMEM_DEVICE=", "CUDA_VISIBLE_DEVICES="},
		Status: "SKIP",
		Says:   []string{"no GPU"},
	}
	cudatest.Child(t, want, func(t *testing.T) { cudaglue.ForTest(t) })
}
