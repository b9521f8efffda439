//go:build linux && cgo

package gpumemtest_test

import (
	"context"
	"io"
	"runtime/pprof"
	"testing"

	"go.uber.org/goleak"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// caller returns a way to call a library's functions, all of which must return 0.
func caller(t *testing.T, library *cuda.Library) func(name string, args ...uintptr) {
	return func(name string, args ...uintptr) {
		if result, _, found := library.Invoke(name, args...); result != 0 || !found {
			t.Errorf("%s gave %d (found: %v)", name, result, found)
		}
	}
}

func nativeLibrary(t *testing.T) func(name string, args ...uintptr) {
	g := cudatest.Open(t)
	library := cudatest.Build(t, "libnative.so.1", "cc", "-O2", "-fPIC", "testdata/native.c", "-lpthread")
	return startNative(t, g, library)
}

func TestNativeLeakNamesItsLibrary(t *testing.T) {
	call := nativeLibrary(t)
	passes(t, measure(t, func() { call("native_work", 5, 1) }))
	line := nextLine()
	leak := func() { call("native_work", 5, 0) }
	fails(t, measure(t, leak), "leaked 5 B", "native_work", "libnative.so.1", line)
	for name, leaked := range map[string]gpumemtest.Bytes{
		"libnative.so.1": 0, "libnative.so": 0, "libnative": 0, "libnat": 5,
	} {
		equal(t, "what leaked despite "+name, measure(t, leak, gpumemtest.IgnoreLeak(name)).Leaked, leaked)
	}

	passes(t, measure(t, func() { call("native_work_on_threads", 50, 1) }, gpumemtest.Runs(4)))
	r := measure(t, func() { call("native_work_on_threads", 50, 0) })
	fails(t, r, "leaked 50 B in 50 allocations", "libnative.so.1", "a stray")
}

// A native thread's calls wait in the queue, and a test may pause or go on before they are handled.
func TestQueuedCallGoesByWhoWasRunningWhenItWasMade(t *testing.T) {
	children(t, map[string]scenario{
		"a leak before the pause": {
			want{Status: "FAIL", Says: []string{"leaked 1 B"}},
			func(t *testing.T, _ *cudatest.GPU) {
				call := nativeLibrary(t)
				t.Run("leaky", func(t *testing.T) {
					gpumemtest.Check(t, gpumemtest.Grace(0))
					call("native_work_on_threads", 1, 0)
					t.Parallel()
				})
				_, _ = gpumemtest.Measure(func() {}) // this empties the queue
			},
		},
		"the same, when the pause is noticed first": {
			want{Status: "FAIL", Says: []string{"leaked 1 B"}},
			func(t *testing.T, _ *cudatest.GPU) {
				call, do := nativeLibrary(t), worker(t)
				t.Run("leaky", func(t *testing.T) {
					gpumemtest.Check(t, gpumemtest.Grace(0))
					call("native_work_on_threads", 1, 0)
					t.Parallel()
				})
				do(func() { gpumemtest.NewPool("arena").Free(8) }) // this is a stray, and leaves the queue alone
				_, _ = gpumemtest.Measure(func() {})
			},
		},
		"another's leak during the pause": {
			want{Status: "PASS", Omits: []string{"could not measure"}},
			func(t *testing.T, _ *cudatest.GPU) {
				call := nativeLibrary(t)
				t.Run("clean", func(t *testing.T) {
					gpumemtest.Check(t, gpumemtest.Grace(0))
					t.Parallel()
				})
				call("native_work_on_threads", 1, 0)
			},
		},
	})
}

func TestNativePoolsSpareSlabIsNoLeak(t *testing.T) {
	g := cudatest.Open(t)
	library := cudatest.Build(t, "libarena.so", "cc", "-fPIC", "testdata/native.c", "-lpthread")
	startNative(t, g, library)
	pool := gpumemtest.NewPool("arena")
	passes(t, measure(t, func() {
		_, first, _ := library.Invoke("native_take_two_slabs", cuda.Out)
		pool.Alloc(first[0], 8)
		pool.Free(first[0])
	}))
}

func TestSimulatorRefusesToHideARealDriver(t *testing.T) {
	w := want{Env: []string{"GPUMEM_DEVICE=sim"}, Status: "FAIL", Says: []string{"has loaded a real libcuda.so.1"}}
	cudatest.Child(t, w, func(t *testing.T) {
		cudatest.Open(t)
		gpumemtest.Run(t, func() {
			cudatest.Build(t, "libcuda.so.1", "cc", "-fPIC", "-Wl,-soname,libcuda.so.1", "testdata/native.c")
		})
	})
}

// Exit handlers run only under -race, and then on a goroutine that must not be stopped.
func TestCallbacksAtExit(t *testing.T) {
	cudatest.Child(t, want{Env: []string{"SUITE_OPTIONS=none"}, Status: "PASS"}, func(t *testing.T) {
		nativeLibrary(t)("native_work_at_exit")
		g := cudatest.Open(t)
		gpumemtest.Run(t, func() { g.Alloc(1) }, gpumemtest.Runs(5000), gpumemtest.MaxLeak(5000))
		for range 8 {
			go func() {
				for {
					_, _ = g.Try("cuMemFree_v2", 0) // it may fail as the driver shuts down
					g.Ledger.Live()                 // holds the lock that a callback would wait for
				}
			}()
		}
	})
}

func TestGoCalledByC(t *testing.T) {
	g := cudatest.Open(t)
	for _, onNewThread := range []bool{false, true} {
		line := nextLine()
		leak := func() { g.Alloc(1) }
		fails(t, measure(t, func() { cudatest.FromC(onNewThread, leak) }, gpumemtest.Runs(3)), "leaked 3 B", line)
		passes(t, measure(t, func() { cudatest.FromC(onNewThread, func() { g.Free(g.Alloc(1)) }) }))
		cudatest.FromC(onNewThread, func() { fails(t, measure(t, leak), "leaked 1 B") })
	}
}

func TestUnderACPUProfile(t *testing.T) {
	g := cudatest.Open(t)
	g.Buffer(1)
	if err := pprof.StartCPUProfile(io.Discard); err != nil {
		t.Skip(err)
	}
	defer pprof.StopCPUProfile()
	pprof.Do(t.Context(), pprof.Labels("own", "label"), func(context.Context) {
		fails(t, measure(t, func() {
			for range 50_000 {
				g.Free(g.Alloc(1))
			}
			onGoroutine(func() { g.Alloc(1) })
		}, gpumemtest.OwnGoroutines()), "leaked 1 B")
	})
}

func TestLeavesNoGoroutineForGoleak(t *testing.T) {
	cudatest.Child(t, want{Status: "PASS"}, func(t *testing.T) {
		defer goleak.VerifyNone(t)
		gpumemtest.Check(t)
		g := cudatest.Open(t)
		gpumemtest.Run(t, func() { abandon(g, 1) })
		gpumemtest.TakeSnapshot(t)
	})
}
