//go:build cuda

package gorgonia

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"gorgonia.org/cu"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestMain(m *testing.M) { cudatest.Main(m) }

// newContext's contexts last for good: closing a cu.Ctx races with its worker.
func newContext(t *testing.T) *cu.Ctx {
	cudatest.OpenBare(t)
	return cu.NewContext(0, cu.SchedAuto)
}

func expect(t *testing.T, leaked gpumemtest.Bytes, f func(), opts ...gpumemtest.Option) gpumemtest.Report {
	t.Helper()
	r := cudatest.Must(gpumemtest.Measure(f, opts...))
	if r.Leaked != leaked {
		t.Fatalf("leaked %v, want %v: %v", r.Leaked, leaked, r.Err())
	}
	return r
}

func namesTest(t *testing.T, r gpumemtest.Report) {
	t.Helper()
	if text := fmt.Sprint(r.Err()); !strings.Contains(text, t.Name()+".func") || strings.Contains(text, "stray") {
		t.Errorf("the report does not name the test's own line:\n%s", text)
	}
}

func TestPlainCallsNeedNoAdapter(t *testing.T) {
	g := cudatest.Open(t)
	runtime.LockOSThread()
	g.In(0).Call("cuCtxSetCurrent", g.Context)
	expect(t, 0, func() { cudatest.Must(0, cu.MemFree(cudatest.Must(cu.MemAlloc(1)))) })
	namesTest(t, expect(t, 1, func() { cudatest.Must(cu.MemAlloc(1)) }))
}

func TestWrapNamesTheCallersLine(t *testing.T) {
	plain := newContext(t)
	ctx := Wrap(Wrap(plain))
	cudatest.Contains(t, expect(t, 1, func() { cudatest.Must(plain.MemAlloc(1)) }).Failure, "a stray")
	namesTest(t, expect(t, 1, func() { cudatest.Must(ctx.MemAlloc(1)) }, gpumemtest.OwnGoroutines()))
	namesTest(t, expect(t, 0, func() { cudatest.Must(ctx.MakeStream(cu.DefaultStream)) }))
	namesTest(t, expect(t, 2, func() {
		cudatest.Must(0, ctx.Do(func() error { _, err := cu.MemAlloc(2); return err }))
	}))
	expect(t, 0, func() { ctx.MemFree(cudatest.Must(ctx.MemAlloc(1))) })
}

func TestWrapTellsLinesApartInGoCalledByC(t *testing.T) {
	ctx := Wrap(newContext(t))
	r := expect(t, 3, func() {
		cudatest.FromC(false, func() {
			cudatest.Must(ctx.MemAlloc(1))
			cudatest.Must(ctx.MemAlloc(2))
		})
	})
	if len(r.Leaks) != 2 {
		t.Errorf("want two sites:\n%v", r.Err())
	}
}

func TestParallelChecksShareAWorker(t *testing.T) {
	plain := newContext(t)
	var checks sync.WaitGroup
	for size := range int64(8) {
		checks.Go(func() {
			ctx := Wrap(plain)
			r, err := gpumemtest.Measure(func() { cudatest.Must(ctx.MemAlloc(size + 1)) }, gpumemtest.Runs(20))
			if err != nil || r.Leaked != gpumemtest.Bytes(20*(size+1)) {
				t.Errorf("check %d leaked %v: %v", size, r.Leaked, err)
			}
		})
	}
	checks.Wait()
}

func TestStreamHandleIsTheDrivers(t *testing.T) {
	ctx := newContext(t)
	stream, buffer, host := cudatest.Must(ctx.MakeStream(cu.DefaultStream)), cudatest.Must(ctx.MemAlloc(8)), new(int64)
	r := expect(t, 0, func() {
		ctx.MemcpyHtoDAsync(buffer, unsafe.Pointer(host), 8, stream)
		ctx.MemcpyHtoD(buffer, unsafe.Pointer(host), 4)
	}, gpumemtest.OnlyStream(StreamHandle(stream)))
	if got := r.Copies.HostToDevice.Bytes; got != 8 {
		t.Errorf("%v went over the stream, want 8 B", got)
	}
}

func TestFlushMakesQueuedCalls(t *testing.T) {
	cudatest.OpenBare(t)
	batched := cu.NewBatchedContext(cu.NewManuallyManagedContext(0, cu.SchedAuto), 0)
	go func() { t.Error("the worker ended: ", batched.Run(nil)) }()
	ctx, flush := Wrap(batched), gpumemtest.ReclaimWith(Flush(batched))
	buffer, host := cudatest.Must(ctx.MemAlloc(8)), new(int64)

	for range 100 {
		expect(t, 0, func() { ctx.MemFree(cudatest.Must(ctx.MemAlloc(1))) }, flush)
	}
	namesTest(t, expect(t, 1, func() { cudatest.Must(ctx.MemAlloc(1)) }, flush))
	upload := func() { ctx.MemcpyHtoD(buffer, unsafe.Pointer(host), 8) }
	queuedCopy := expect(t, 0, upload, flush, gpumemtest.MaxCopied(0))
	cudatest.Contains(t, queuedCopy.Failure, "copied 8 B")
	runtime.KeepAlive(host)
}

func TestQueuedCopyIsNotTheFlushers(t *testing.T) {
	cudatest.OpenBare(t)
	batched := cu.NewBatchedContext(cu.NewManuallyManagedContext(0, cu.SchedAuto), 0)
	go func() { t.Error("the worker ended: ", batched.Run(nil)) }()
	ctx, none := Wrap(batched), gpumemtest.MaxCopied(0)
	buffer, host := cudatest.Must(ctx.MemAlloc(8)), new(int64)

	_, err := gpumemtest.Measure(func() { ctx.MemcpyHtoD(buffer, unsafe.Pointer(host), 8) }, none)
	cudatest.Contains(t, fmt.Sprint(err), "is still queued")
	flusher := expect(t, 0, func() { ctx.MemFree(cudatest.Must(ctx.MemAlloc(1))); Flush(batched)() }, none)
	if flusher.Err() != nil {
		t.Error(flusher.Err())
	}
	runtime.KeepAlive(host)
}

func TestDoMayQueueAFree(t *testing.T) {
	plain := newContext(t)
	batched := cu.NewBatchedContext(plain, 0)
	ctx := Wrap(batched)
	expect(t, 0, func() {
		buffer := cudatest.Must(plain.MemAlloc(1))
		cudatest.Must(0, ctx.Do(func() error { ctx.MemFree(buffer); return nil }))
	}, gpumemtest.ReclaimWith(batched.DoWork))
}

func TestQueuedFreeIsALeakUntilItIsMade(t *testing.T) {
	ctx := newContext(t)
	batched := cu.NewBatchedContext(ctx, 0)
	block := func() { batched.MemFree(cudatest.Must(ctx.MemAlloc(1))) }
	expect(t, 1, block)
	expect(t, 0, block, gpumemtest.ReclaimWith(batched.DoWork))
}

func TestFlushWithoutAWorkerFails(t *testing.T) {
	defer func(was time.Duration) { patience = was }(patience)
	patience = time.Millisecond
	ctx := newContext(t)
	flush := gpumemtest.ReclaimWith(Flush(cu.NewBatchedContext(ctx, 0)))
	r, err := gpumemtest.Measure(func() { cudatest.Must(ctx.MemAlloc(1)) }, flush)
	cudatest.Contains(t, fmt.Sprint(err), "no goroutine is serving the BatchedContext")
	cudatest.Contains(t, r.Failure, "leaked 1 B")
}
