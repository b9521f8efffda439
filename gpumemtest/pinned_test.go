//go:build linux && cgo

package gpumemtest_test

import (
	"strings"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func pinHost(g *cudatest.GPU, bytes uintptr) (unpin func()) {
	address := g.Make("cuMemHostAlloc", bytes, 0)
	return func() { g.Call("cuMemFreeHost", address) }
}

func TestMaxPinnedIsAboutWhatIsHeldAtOnce(t *testing.T) {
	g := cudatest.Open(t)
	host := cudatest.Ref(g, new([30]byte))
	var line string
	block := func() {
		defer g.Free(g.Alloc(MiB))
		pinHost(g, 120)()
		defer pinHost(g, 100)()
		line = nextLine()
		g.Call("cuMemHostRegister_v2", host, 30, 0)
		g.Call("cuMemHostUnregister", host)
	}
	passes(t, measure(t, block, gpumemtest.Runs(3), gpumemtest.MaxPinned(130)))
	r := measure(t, block, gpumemtest.Runs(3), gpumemtest.MaxPinned(129))
	fails(t, r, "held 130 B of pinned host memory at once; MaxPinned is 129 B", "+ 100 B", "+ 30 B", line)
	if strings.Contains(r.Failure, "+ 120 B") || strings.Contains(r.Failure, "+ 1 MiB") {
		t.Error("a row was not pinned at the peak:", r.Failure)
	}

	unpinOlder := pinHost(g, 1000)
	fails(t, measure(t, func() { unpinOlder(); pinHost(g, 10)() }, gpumemtest.MaxPinned(9)), "held 10 B")
}

func TestMaxPinnedDoubtsASharedWorker(t *testing.T) {
	g := cudatest.Open(t)
	do := worker(t)
	closeTight := openElsewhere(func() {}, gpumemtest.MaxPinned(99))
	closeRoomy := openElsewhere(func() {}, gpumemtest.MaxPinned(100))
	do(func() { pinHost(g, 100)() })
	couldNotMeasure(t, closeTight().err, "MaxPinned", "could bring it to 100 B")
	equal(t, "the error with room for it", closeRoomy().err, nil)

	closeStarter := openElsewhere(func() { do = worker(t) }, gpumemtest.MaxPinned(99))
	defer openElsewhere(func() {})()
	do(func() { pinHost(g, 100)() })
	starter := closeStarter()
	passes(t, starter.Report)
	couldNotMeasure(t, starter.err, "MaxPinned")
}

func TestMaxPinnedInACheckThatTakesNoStrays(t *testing.T) {
	g := cudatest.Open(t)
	do, work, limit := worker(t), func() { pinHost(g, 100)() }, gpumemtest.MaxPinned(99)
	fails(t, measure(t, work, limit, gpumemtest.OnlyStream(g.Stream())), "held 100 B")
	r := measure(t, func() { do(work) }, limit, gpumemtest.OwnGoroutines())
	passes(t, r)
	notes(t, r, "left out", "100 B pinned")
}

func TestMaxPinnedInPools(t *testing.T) {
	pass := want{Status: "PASS"}
	children(t, map[string]scenario{
		"blocks count, and slabs do not": {pass, func(t *testing.T, g *cudatest.GPU) {
			const pinnedPool = 1
			p := xla.load(t, g)
			p.call("pool_choose", pinnedPool)
			for range 2 {
				passes(t, measure(t, func() { p.use(10); p.use(10) }, gpumemtest.MaxPinned(10)))
				fails(t, measure(t, func() { p.use(10) }, gpumemtest.MaxPinned(9)), "held 10 B of pinned")
			}
		}},
		"a slab that is told too late is a doubt": {pass, func(t *testing.T, g *cudatest.GPU) {
			_, err := gpumemtest.Measure(func() {
				slab := g.Make("cuMemHostAlloc", MiB, 0)
				defer g.Call("cuMemFreeHost", slab)
				for range 200 {
					g.Free(g.Alloc(1))
				}
				pool := gpumemtest.NewPool("late")
				pool.Alloc(slab, 10)
				pool.Free(slab)
			}, gpumemtest.MaxPinned(10))
			couldNotMeasure(t, err, "MaxPinned", "long before its first block")
		}},
		"a slab that is older than the trace is a doubt if it is pinned": {pass, func(t *testing.T, g *cudatest.GPU) {
			var onHost, onDevice uintptr
			g.Source.Untraced(func() { onHost, onDevice = g.Make("cuMemHostAlloc", MiB, 0), g.Buffer(MiB) })
			pool := gpumemtest.NewPool("old")
			use := func(slab uintptr) func() { return func() { pool.Alloc(slab, 10); pool.Free(slab) } }
			passes(t, measure(t, use(onDevice), gpumemtest.MaxPinned(0)))
			_, err := gpumemtest.Measure(func() {
				use(onHost)()
				use(onDevice)()
				g.Call("cuMemFreeHost", onHost)
			}, gpumemtest.MaxPinned(0))
			couldNotMeasure(t, err, "MaxPinned: a pool may have served")
		}},
		"without hooks the slabs count": {pass, func(t *testing.T, g *cudatest.GPU) {
			f := loadFramework(t, "libc10_cuda.so", g.Driver, g.Context)
			var slab uintptr
			stage := func() {
				if slab == 0 {
					_, reply, _ := f.Invoke("framework_pin", cuda.Out)
					slab = reply[0]
				}
			}
			empty := gpumemtest.ReclaimWith(func() { g.Call("cuMemFreeHost", slab); slab = 0 })
			fails(t, measure(t, stage, empty, gpumemtest.MaxPinned(63)), "held 64 B of pinned", "framework_pin")
			passes(t, measure(t, stage, empty, gpumemtest.Warmup(1), gpumemtest.MaxPinned(64)))

			_, err := gpumemtest.Measure(stage, gpumemtest.Warmup(1), gpumemtest.MaxPinned(1))
			couldNotMeasure(t, err, "MaxPinned: libtorch may have served", "ReclaimWith")

			closeOther := openElsewhere(func() {}, empty, gpumemtest.MaxPinned(1))
			stage()
			couldNotMeasure(t, closeOther().err, "MaxPinned: libtorch may have served")

			var do func(func())
			closeStarter := openElsewhere(func() { do = worker(t) }, empty, gpumemtest.MaxPinned(1))
			closeOther = openElsewhere(func() {})
			do(stage)
			starter := closeStarter()
			closeOther()
			passes(t, starter.Report)
			couldNotMeasure(t, starter.err, "MaxPinned: libtorch may have served")
		}},
	})
}

func TestMaxPinnedDoubtsAPoolThatIsOlderThanTheTrace(t *testing.T) {
	w := want{
		Env:    []string{"PYTORCH_NO_CUDA_MEMORY_CACHING=1"},
		Status: "SKIP", Says: []string{"MaxPinned: a pool may have served", "CheckMain"},
	}
	cudatest.Child(t, w, func(t *testing.T) {
		driver := cudatest.DriverBeforeTracing(t)
		ctx := cudatest.Must(driver.Get(0, "cuDevicePrimaryCtxRetain", cuda.Out, 0))
		f := loadFramework(t, "libc10_cuda.so", driver, ctx)
		gpumemtest.Run(t, f.clean, gpumemtest.MaxPinned(0), gpumemtest.ReclaimWith(func() {}))
	})
}
