//go:build linux && cgo

package gpumemtest_test

import (
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// foreignCall is testdata/threads.c's struct call.
type foreignCall struct {
	function uintptr
	args     [11]uintptr
	result   uintptr
}

// driverCall calls a driver function. A first argument of cuda.Out gives the handle.
type driverCall func(name string, args ...uintptr) (out uintptr, result int)

// callsFrom returns a way to call the driver from a place.
func callsFrom(t *testing.T, g *cudatest.GPU, place string, flags ...string) driverCall {
	library := cudatest.Build(t, "libthreads.so", "cc", append(flags, "-fPIC", "testdata/threads.c", "-lpthread")...)
	run := caller(t, library)
	run("threads_start", g.Driver.Symbol("cuCtxSetCurrent"), g.Context)
	return func(name string, args ...uintptr) (uintptr, int) {
		var pins cuda.Pins
		defer pins.Release()
		c, out := &foreignCall{function: g.Driver.Symbol(name)}, new(uintptr)
		for i, arg := range args {
			c.args[i] = arg
			if arg == cuda.Out {
				c.args[i] = cuda.Pin(&pins, out)
			}
		}
		if place != "at_thread_exit" {
			run(place, cuda.Pin(&pins, c))
			return *out, int(c.result)
		}
		before, _, _ := library.Invoke("threads_calls")
		onDoomedThread(func() { run(place, cuda.Pin(&pins, c)) })
		for calls := before; calls == before; calls, _, _ = library.Invoke("threads_calls") {
			time.Sleep(time.Millisecond)
		}
		return *out, int(c.result)
	}
}

// onDoomedThread runs f on a thread that ends with its goroutine, which the main thread would not.
func onDoomedThread(f func()) {
	onGoroutine(func() {
		runtime.LockOSThread()
		if syscall.Gettid() != os.Getpid() {
			f()
			return
		}
		defer runtime.UnlockOSThread()
		onDoomedThread(f)
	})
}

func TestCallsFromWhereGoCannotBeEntered(t *testing.T) {
	scenarios := map[string]scenario{}
	for _, place := range []string{"on_thread", "on_fiber", "at_thread_exit"} {
		scenarios[place] = scenario{want{Status: "PASS"}, func(t *testing.T, g *cudatest.GPU) {
			call := callsFrom(t, g, place)
			passes(t, measure(t, func() { call("cuMemFree_v2", g.Alloc(1)) }))
			passes(t, measure(t, func() { address, _ := call("cuMemAlloc_v2", cuda.Out, 1); g.Free(address) }))
			fails(t, measure(t, func() { call("cuMemAlloc_v2", cuda.Out, 5) }), "leaked 5 B", "libthreads.so")
		}}
	}
	children(t, scenarios)
}

func TestQueuedEventsKeepTheirParameters(t *testing.T) {
	g := cudatest.Open(t)
	call, stream := callsFrom(t, g, "on_thread"), g.Stream()
	kernel, host := g.Kernel(cudatest.Kernels, "nothing"), cudatest.Ref(g, new([64]byte))
	r := measure(t, func() {
		shape := &cuda.Array2D{Width: 8, Format: cuda.FormatFloat, Channels: 1}
		call("cuArrayCreate_v2", cuda.Out, cudatest.Ref(g, shape))
		shape.Width = 1
		buffer, _ := call("cuMemAlloc_v2", cuda.Out, 64)
		call("cuMemcpy", buffer, host, 7)
		call("cuMemcpy", host, buffer, 9)
		call("cuMemFree_v2", buffer)
		call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, stream)

		call("cuStreamBeginCapture_v2", stream, cuda.CaptureRelaxed)
		call("cuMemAllocAsync", cuda.Out, KiB, stream) // never launched
		gpumemtest.TakeSnapshot(t)                     // which must not wait for the device
		graph, result := call("cuStreamEndCapture", stream, cuda.Out)
		equal(t, "the capture's result", result, 0)
		call("cuGraphDestroy", graph)
	})
	fails(t, r, "leaked 32 B in 1 allocation on")
	equal(t, "Copies", r.Copies, copies(7, 9, 0))
	if len(r.Kernels) != 1 || r.Kernels[0].Name != "nothing" || r.Kernels[0].Local != 0 {
		t.Errorf("the kernels are %+v", r.Kernels)
	}

	var results []int
	gpumemtest.FailEachAlloc(t, func() {
		address, result := call("cuMemAlloc_v2", cuda.Out, 1)
		g.Free(address)
		results = append(results, result)
	})
	equal(t, "the results", [2]int(results), [2]int{0, cuda.OutOfMemory})
}

func TestCodeWithoutUnwindingTablesKeepsItsGoStack(t *testing.T) {
	g := cudatest.Open(t)
	call := callsFrom(t, g, "directly", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
	r := measure(t, func() { call("cuMemAlloc_v2", cuda.Out, 5) }, gpumemtest.OwnGoroutines())
	fails(t, r, "leaked 5 B", "threads_test.go")
}

func TestForkedChildIsLeftAlone(t *testing.T) {
	g := cudatest.OnlySimulated(t)
	call, busy := callsFrom(t, g, "in_child"), t.Context()
	go func() {
		for busy.Err() == nil {
			_, _ = g.Try("cuMemFree_v2", 0)
		}
	}()
	passes(t, measure(t, func() {
		for range 60 {
			call("cuMemAlloc_v2", cuda.Out, 1)
		}
	}))
}

const loader = `package model
/*
#cgo LDFLAGS: -lcuda -lpthread
#cgo nocallback leak
#include <pthread.h>
#include <stdint.h>
int cuDevicePrimaryCtxRetain(void **, int), cuCtxSetCurrent(void *);
int cuMemAlloc_v2(uint64_t *, uint64_t), cuMemFree_v2(uint64_t);
static void leak(void) {
	void *ctx;
	uint64_t p;
	cuDevicePrimaryCtxRetain(&ctx, 0);
	cuCtxSetCurrent(ctx);
	cuMemAlloc_v2(&p, 4096);
}
static void *work(void *frees) { leak(); for (uintptr_t i = 0; i < (uintptr_t)frees; i++) cuMemFree_v2(0); return 0; }
static void load(uintptr_t frees) { pthread_t t; pthread_create(&t, 0, work, (void *)frees); pthread_join(t, 0); }
*/
import "C"
func load(frees int) { C.load(C.uintptr_t(frees)) }
func leak() { C.leak() }`

func TestInitAndNocallbackAndAFullQueue(t *testing.T) {
	cudatest.OnlySimulated(t)
	t.Parallel()
	m := cudatest.NewModule(t, map[string]string{"model.go": loader, "model_test.go": `package model
import ("fmt"; "os"; "strconv"; "testing"; "github.com/gpumem/gpumem/gpumemtest")
func report(what string, f func(), opts ...gpumemtest.Option) {
	r, err := gpumemtest.Measure(f, append(opts, gpumemtest.Grace(0))...)
	fmt.Println(what, r.Leaked, err)
}
func init() { frees, _ := strconv.Atoi(os.Getenv("FREES")); report("init", func() { load(frees) }) }
func TestIt(t *testing.T) {
	report("nocallback", leak, gpumemtest.OwnGoroutines())
	report("busy", func() { load(2000000) })
}`})
	env := cudatest.SharedSimulator(t)
	output, _ := m.Run(env, "go", "test", "-timeout=60s")
	cudatest.Contains(t, output, "init 4 KiB <nil>", "nocallback 4 KiB <nil>", "busy 4 KiB <nil>")
	output, _ = m.Run(append(env, "FREES=2000000"), "go", "test", "-timeout=60s")
	cudatest.Contains(t, output, "init 0 B gpumem: could not measure: native threads made over 256 MiB of events")
}

func TestPlainCheckSwitchesLaunchesOffAndLosesNothing(t *testing.T) {
	busy := func(g *cudatest.GPU) {
		kernel := g.Kernel(cudatest.Kernels, "nothing")
		for range 200 {
			g.Launch(kernel, 0, 1, 1)
		}
	}
	grown := want{Status: "PASS", Says: []string{"launching a kernel made the driver grow each thread's stack"}}
	children(t, map[string]scenario{
		"a fault": {want{Status: "FAIL", Says: []string{"reported an error"}}, func(t *testing.T, g *cudatest.GPU) {
			other := g.In(g.NewContext(0))
			fault := other.Kernel(cudatest.Kernels, "fault")
			gpumemtest.Check(t)
			busy(g)
			other.Launch(fault, 0, 1, 1)
		}},
		"a grown stack": {grown, func(t *testing.T, g *cudatest.GPU) {
			gpumemtest.Check(t)
			busy(g)
			g.Launch(g.Kernel(cudatest.Kernels, "deep"), 0, 1, 1, g.Buffer(KiB), 0)
		}},
		"a later Run and capture": {want{Status: "PASS"}, func(t *testing.T, g *cudatest.GPU) {
			gpumemtest.Check(t)
			stream, kernel := g.Stream(), g.Kernel(cudatest.Kernels, "nothing")
			busy(g)
			graph := g.Capture(stream, func() {
				for range 100 {
					g.Launch(kernel, stream, 1, 1)
				}
			})
			busy(g)
			ignoreModules := gpumemtest.IgnoreHandles("github.com/gpumem/gpumem/internal/suite/cudatest.(*GPU).Kernel")
			r := gpumemtest.Run(t, func() { launchAndDestroy(g, graph, 0, stream, 1); busy(g) }, ignoreModules)
			equal(t, "the launches", r.Kernels[0].Launches, 300)
		}},
	})
}

func TestQueuedCallCountsBeforeAGoroutinesNextCall(t *testing.T) {
	g := cudatest.Open(t)
	call := callsFrom(t, g, "on_thread")
	r := measure(t, func() {
		call("cuMemFree_v2", g.Alloc(100))
		g.Free(g.Alloc(4 * MiB))
		address, _ := call("cuMemAlloc_v2", cuda.Out, 1)
		g.Free(address)
	}, gpumemtest.MaxPeak(4*MiB))
	passes(t, r)
	omits(t, r, "no longer had")
}
