//go:build linux && cgo

package gpumemtest_test

import (
	"math"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

var eightFree = gpumemtest.Headroom(8 * MiB)

// card returns what the driver says is free, and the total.
func card(g *cudatest.GPU) (free, total gpumemtest.Bytes) {
	info := cudatest.Must(g.Driver.GetAll(g.Context, "cuMemGetInfo_v2", cuda.Out, cuda.Out))
	return gpumemtest.Bytes(info[0]), gpumemtest.Bytes(info[1])
}

func freeIs(t *testing.T, g *cudatest.GPU, want gpumemtest.Bytes) {
	t.Helper()
	free, _ := card(g)
	equal(t, "what is free", free, want)
}

// fits reports whether so much can be allocated, and frees it again.
func fits(g *cudatest.GPU, bytes uintptr) bool {
	address, err := g.Try("cuMemAlloc_v2", cuda.Out, bytes)
	if cuda.Code(err) == cuda.OutOfMemory {
		return false
	}
	g.Free(cudatest.Must(address, err))
	return true
}

func seesTheRealCard(t *testing.T, g *cudatest.GPU) {
	t.Helper()
	if free, _ := card(g); free < GiB || !fits(g, 64*MiB) {
		t.Errorf("the card is still small, with %v free", free)
	}
}

func TestHeadroomShrinksTheCardForTheBlock(t *testing.T) {
	g := cudatest.Open(t)
	g.Buffer(64 * MiB)
	_, realTotal := card(g)
	var held, refused string
	r := measure(t, func() {
		free, total := card(g)
		equal(t, "what is free", free, 8*MiB)
		if total < 72*MiB || total > realTotal/2 {
			t.Errorf("the total is %v of the real %v", total, realTotal)
		}
		equal(t, "the device's total", gpumemtest.Bytes(g.Make("cuDeviceTotalMem_v2", 0)), total)
		equal(t, "gpumem's own total", gpumemtest.TakeSnapshot(t).Devices[0].Total, realTotal)

		held = nextLine()
		defer g.Free(g.Alloc(6 * MiB))
		free, totalNow := card(g)
		equal(t, "the figures after that", [2]gpumemtest.Bytes{free, totalNow}, [2]gpumemtest.Bytes{2 * MiB, total})
		equal(t, "whether the rest fits", fits(g, 2*MiB), true)
		refused = nextLine()
		equal(t, "whether one byte more fits", fits(g, 2*MiB+1), false)
	}, eightFree)
	passes(t, r)
	notes(t, r, "Headroom(8 MiB) refused 2 MiB (2097153 B) on device 0, with 2 MiB left: cuMemAlloc at ",
		refused, "the block held 6 MiB from "+held)
	omits(t, r, "refused nothing")
	seesTheRealCard(t, g)

	r = measure(t, func() { g.Free(g.Alloc(6 * MiB)) }, eightFree)
	notes(t, r, "Headroom(8 MiB) refused nothing on device 0, and 2 MiB was left")
	omits(t, r, "real card")
}

func TestHeadroomRefusesEveryKindOfDeviceMemory(t *testing.T) {
	g := cudatest.Open(t)
	type args = []uintptr
	stream, where := g.Stream(), placement(g, 0)
	pool := g.Make("cuMemPoolCreate", where)
	defer g.Call("cuMemPoolDestroy", pool)
	flat := cudatest.Ref(g, &cuda.Array2D{Width: 1024, Height: 512, Format: cuda.FormatFloat, Channels: 1})
	box := cudatest.Ref(g, &cuda.Array3D{Width: 512, Height: 512, Depth: 2, Format: cuda.FormatFloat, Channels: 1})
	for _, c := range []struct {
		make, free string
		args       args // for 2 MiB
	}{
		{"cuMemAlloc_v2", "cuMemFree_v2", args{2 * MiB}},
		{"cuMemAllocPitch_v2", "cuMemFree_v2", args{cuda.Out, 513, 2048, 4}},
		{"cuMemAllocAsync", "cuMemFreeAsync", args{2 * MiB, stream}},
		{"cuMemAllocAsync_ptsz", "cuMemFreeAsync_ptsz", args{2 * MiB, stream}},
		{"cuMemAllocFromPoolAsync", "cuMemFreeAsync", args{2 * MiB, pool, stream}},
		{"cuArrayCreate_v2", "cuArrayDestroy", args{flat}},
		{"cuArray3DCreate_v2", "cuArrayDestroy", args{box}},
		{"cuMipmappedArrayCreate", "cuMipmappedArrayDestroy", args{box, 1}},
		{"cuMemCreate", "cuMemRelease", args{2 * MiB, where, 0}},
	} {
		for headroom, code := range map[gpumemtest.Bytes]int{2 * MiB: 0, 2*MiB - 1: cuda.OutOfMemory} {
			passes(t, measure(t, func() {
				handle, err := g.Try(c.make, append(args{cuda.Out}, c.args...)...)
				equal(t, "the result of "+c.make, cuda.Code(err), code)
				if err == nil {
					freeIs(t, g, 0)
					g.Call(c.free, handle, stream)
				}
				freeIs(t, g, headroom)
			}, gpumemtest.Headroom(headroom)))
		}
	}
}

func TestHeadroomLeavesAloneWhatAFullCardWouldAllow(t *testing.T) {
	g := cudatest.Open(t)
	passes(t, measure(t, func() {
		pinHost(g, MiB)()
		if g.Simulated {
			g.Free(g.Make("cuMemAllocManaged", MiB, 1))
		}
		_, err := g.Try("cuMemAlloc_v2", cuda.Out, 0)
		equal(t, "the error for no bytes", cuda.Code(err), cuda.InvalidValue)
		onGoroutine(func() {
			runtime.LockOSThread() // for good, so that no other test gets a thread without its context
			g.In(0).Call("cuCtxSetCurrent", 0)
			_, err := g.In(0).Try("cuMemAlloc_v2", cuda.Out, 1)
			equal(t, "the error for no context", cuda.Code(err), cuda.InvalidContext)
		})
		if !g.Simulated { // which does not look for a null description
			_, err = g.Try("cuArray3DCreate_v2", cuda.Out, 0)
			equal(t, "the error for no shape", cuda.Code(err), cuda.InvalidValue)
		}
	}, gpumemtest.Headroom(0)))
	notes(t, measure(t, func() { fits(g, math.MaxUint64-1) }, eightFree), "refused 8388608 TiB")
}

func TestHeadroomRefusesTheLaunchOfAGraph(t *testing.T) {
	g := cudatest.Open(t)
	stream := g.Stream()
	for headroom, code := range map[gpumemtest.Bytes]int{6 * MiB: 0, 6*MiB - 1: cuda.OutOfMemory} {
		passes(t, measure(t, func() {
			graph := g.Capture(stream, func() {
				first := g.Make("cuMemAllocAsync", 4*MiB, stream)
				g.Call("cuMemFreeAsync", g.Make("cuMemAllocAsync", 2*MiB, stream), stream)
				g.Call("cuMemFreeAsync", first, stream)
				g.Call("cuMemFreeAsync", g.Make("cuMemAllocAsync", 5*MiB, stream), stream)
			})
			defer g.Call("cuGraphDestroy", graph)
			exec := g.Make("cuGraphInstantiateWithFlags", graph, 0)
			defer g.Call("cuGraphExecDestroy", exec)
			for range 2 {
				_, err := g.Try("cuGraphLaunch", exec, stream)
				equal(t, "the result of the launch", cuda.Code(err), code)
			}
		}, gpumemtest.Headroom(headroom)))
	}

	var address uintptr
	graph := g.Capture(stream, func() { address = g.Make("cuMemAllocAsync", 6*MiB, stream) })
	passes(t, measure(t, func() {
		launchAndDestroy(g, graph, cuda.GraphAutoFree, stream, 3) // each launch takes the place of the last
		g.Free(address)
	}, eightFree))
}

func TestHeadroomCountsTheWarmUpAndEveryRun(t *testing.T) {
	g := cudatest.Open(t)
	var fitted []bool
	r := measure(t, func() {
		address, err := g.Try("cuMemAlloc_v2", cuda.Out, 3*MiB)
		fitted = append(fitted, err == nil)
		t.Cleanup(func() { g.Free(address) })
	}, eightFree, gpumemtest.Warmup(1), gpumemtest.Runs(3))
	equal(t, "which calls fitted", [4]bool(fitted), [4]bool{true, true, false, false})
	fails(t, r, "leaked 3 MiB", "refused 3 MiB 2 times", "the block held 6 MiB")
}

func TestHeadroomListsTheFirstRefusalsAndTheLast(t *testing.T) {
	g := cudatest.Open(t)
	r := measure(t, func() {
		for size := range uintptr(30) {
			fits(g, (100+size)*MiB)
		}
	}, eightFree)
	notes(t, r, "refused 100 MiB", "refused 108 MiB", "refused 129 MiB", "20 more refusals", "held nothing")
	omits(t, r, "refused 109 MiB")
}

func TestFreeingOlderMemoryMakesRoom(t *testing.T) {
	g := cudatest.Open(t)
	plain, block := g.Alloc(16*MiB), g.Make("cuMemCreate", 2*MiB, placement(g, 0), 0)
	pooled, unpin := g.Make("cuMemAllocAsync", 4*MiB, 0), pinHost(g, MiB)
	ctx := g.NewContext(0)
	g.In(ctx).Alloc(MiB)
	passes(t, measure(t, func() {
		_, total := card(g)
		g.Free(plain)
		g.Call("cuMemRelease", block)
		g.Call("cuMemFreeAsync", pooled, 0)
		g.Call("cuCtxDestroy_v2", ctx)
		unpin()
		freeIs(t, g, 31*MiB)
		equal(t, "whether that much fits", fits(g, 31*MiB) && !fits(g, 31*MiB+1), true)
		_, totalNow := card(g)
		equal(t, "the total", totalNow, total)
	}, eightFree))
}

func TestEarlierTestsGiveTheBlockNoRoom(t *testing.T) {
	g := cudatest.Open(t)
	abandon(g, 16*MiB)
	cache := g.Alloc(16 * MiB)
	empty := gpumemtest.ReclaimWith(func() { g.Free(cache); cache = 0 })
	passes(t, measure(t, func() {
		gpumemtest.Reclaim(t)
		freeIs(t, g, 8*MiB)
	}, eightFree, empty))
}

func TestHeadroomAndMemoryThatIsOlderThanTheTrace(t *testing.T) {
	t.Parallel()
	unseen := want{Status: "SKIP", Says: []string{"Headroom: the block freed memory that is older than the trace"}}
	array := &cuda.Array2D{Width: 1024, Height: 1024, Format: cuda.FormatFloat, Channels: 4}
	onDevice := &[4]cuda.Placement{{Type: cuda.AllocationPinned, Location: cuda.LocationDevice}}
	var pins cuda.Pins
	t.Cleanup(pins.Release)
	for _, c := range []struct {
		make, free string
		args       []uintptr
		want
	}{
		{"cuMemAlloc_v2", "cuMemFree_v2", []uintptr{16 * MiB}, want{Status: "PASS"}},
		{"cuArrayCreate_v2", "cuArrayDestroy", []uintptr{cuda.Pin(&pins, array)}, unseen},
		{"cuMemCreate", "cuMemRelease", []uintptr{16 * MiB, cuda.Pin(&pins, onDevice), 0}, unseen},
		{"cuCtxCreate_v2", "cuCtxDestroy_v2", []uintptr{0, 0}, unseen},
	} {
		t.Run(c.make, func(t *testing.T) {
			cudatest.Child(t, c.want, func(t *testing.T) {
				runtime.LockOSThread()
				driver := cudatest.DriverBeforeTracing(t)
				ctx := cudatest.Must(driver.Get(0, "cuDevicePrimaryCtxRetain", cuda.Out, 0))
				cudatest.Must(0, driver.Call(0, "cuCtxSetCurrent", ctx))
				older := cudatest.Must(driver.Get(0, c.make, append([]uintptr{cuda.Out}, c.args...)...))
				g := cudatest.Open(t)
				gpumemtest.Run(t, func() {
					g.In(0).Call(c.free, older)
					if c.Status == "PASS" {
						freeIs(t, g, 24*MiB)
					}
				}, eightFree)
			})
		})
	}
}

func TestOfNestedHeadroomsTheTighterHolds(t *testing.T) {
	g := cudatest.Open(t)
	var inner gpumemtest.Report
	outer := measure(t, func() {
		defer g.Free(g.Alloc(2 * MiB))
		measure(t, func() { freeIs(t, g, 4*MiB) }, gpumemtest.Headroom(4*MiB))
		measure(t, func() { freeIs(t, g, 6*MiB) })
		notes(t, measure(t, func() { fits(g, MiB) }, gpumemtest.Headroom(64*MiB)), "5 MiB was left")
		inner = measure(t, func() { fits(g, 7*MiB) }, gpumemtest.Headroom(64*MiB))
	}, eightFree)
	tight := func() { measure(t, func() { fits(g, 8*MiB) }, eightFree) }
	notes(t, measure(t, tight, gpumemtest.Headroom(64*MiB)), "56 MiB was left")
	notes(t, inner, "Headroom(8 MiB) refused 7 MiB", "held 2 MiB")
	notes(t, outer, "Headroom(8 MiB) refused 7 MiB")
}

func TestEachDeviceHasItsOwnHeadroom(t *testing.T) {
	g := cudatest.OnlySimulated(t)
	second := g.In(g.NewContext(1))
	defer g.Call("cuCtxDestroy_v2", second.Context)
	pool := g.Make("cuMemPoolCreate", placement(g, 1))
	defer g.Call("cuMemPoolDestroy", pool)
	r := measure(t, func() {
		defer g.Free(g.Alloc(8 * MiB))
		defer g.Free(g.Make("cuMemAllocFromPoolAsync", 2*MiB, pool, 0))
		defer g.Call("cuMemRelease", g.Make("cuMemCreate", 2*MiB, placement(g, 1), 0))
		freeIs(t, second, 4*MiB)
		equal(t, "whether more fits", fits(second, 5*MiB), false)
	}, eightFree)
	notes(t, r, "refused nothing on device 0, and 0 B was left", "refused 5 MiB on device 1")
}

func TestAllocationThatTheDriverRefusesTakesNoRoom(t *testing.T) {
	g := cudatest.Open(t)
	passes(t, measure(t, func() {
		_, err := g.Try("cuMemAllocFromPoolAsync", cuda.Out, 6*MiB, 0, 0)
		equal(t, "whether a null pool is an error", err != nil, true)
		freeIs(t, g, 8*MiB)
	}, eightFree))
}

func TestHeadroomLargerThanTheCardChangesNothing(t *testing.T) {
	g := cudatest.Open(t)
	_, realTotal := card(g)
	r := measure(t, func() {
		_, total := card(g)
		equal(t, "the total", total, realTotal)
		seesTheRealCard(t, g)
	}, gpumemtest.Headroom(realTotal))
	notes(t, r, "changed nothing on device 0, which really had only")
	omits(t, r, "refused")
}

func TestHeadroomNotesWhatItDoesNotCount(t *testing.T) {
	pass := want{Status: "PASS", Then: cudatest.Show}
	children(t, map[string]scenario{
		"hidden memory": {pass, func(t *testing.T, g *cudatest.GPU) {
			r := measure(t, func() {
				asked := g.Alloc(4 * MiB)
				g.Source.Untraced(func() { g.Buffer(6 * MiB) })
				g.Free(asked)
			}, eightFree)
			passes(t, r)
			notes(t, r, "really rose by 10 MiB: a real card with 8 MiB free would not have held it")
		}},
		"hidden memory beside another test": {pass, func(t *testing.T, g *cudatest.GPU) {
			closeSmall := openElsewhere(func() { fits(g, MiB) }, eightFree)
			g.Buffer(64 * MiB)
			r := closeSmall().Report
			notes(t, r, "would have fitted too is not known: another test used the GPU")
			omits(t, r, "would not have held it")
		}},
		"a slab that another test paid for is a doubt": {pass, func(t *testing.T, g *cudatest.GPU) {
			p, own := torch.load(t, g), newArena(g)
			for _, use := range []func(){
				func() { p.use(2 * MiB) },
				func() { first := own.get(MiB); own.put(own.get(MiB)); own.put(first) },
			} {
				opened, goOn := make(chan struct{}), make(chan struct{})
				var done sync.WaitGroup
				done.Go(func() {
					_, err := gpumemtest.Measure(func() { close(opened); <-goOn; use() }, gpumemtest.Headroom(MiB))
					couldNotMeasure(t, err, "Headroom: the block held more than the headroom")
				})
				<-opened
				use()
				close(goOn)
				done.Wait()
			}
		}},
		"a pool pays for its slabs, and not for older ones": {pass, func(t *testing.T, g *cudatest.GPU) {
			p := torch.load(t, g)
			r := measure(t, func() {
				p.use(MiB)
				freeIs(t, g, 2*MiB)
				fits(g, 3*MiB)
			}, gpumemtest.Headroom(10*MiB))
			notes(t, r, "the block held 8 MiB for libtorch's pool")
			omits(t, r, "older slabs")
			r = measure(t, func() { p.use(4 * MiB) }, gpumemtest.Headroom(MiB))
			notes(t, r, "held 4 MiB at its peak, and Headroom counted only 0 B", "older slabs")
		}},
	})
}

func TestHeadroomVerdicts(t *testing.T) {
	neverRuns := func(t *testing.T, _ *cudatest.GPU) {
		gpumemtest.Run(t, func() { t.Error("the block ran") }, eightFree)
	}
	refused := []string{"Headroom(8 MiB) refused 9 MiB"}
	children(t, map[string]scenario{
		"Check": {want{Status: "PASS", Says: refused}, func(t *testing.T, g *cudatest.GPU) {
			t.Cleanup(func() { seesTheRealCard(t, g) })
			gpumemtest.Check(t, eightFree)
			equal(t, "whether it fits", fits(g, 9*MiB), false)
		}},
		"Check in a test that fails": {want{Status: "FAIL", Says: refused}, func(t *testing.T, g *cudatest.GPU) {
			gpumemtest.Check(t, eightFree)
			g.Alloc(9 * MiB)
		}},
		"Run of a block that ends the test": {
			want{Status: "FAIL", Says: refused, Omits: []string{"crash", "still small"}},
			func(t *testing.T, g *cudatest.GPU) {
				t.Cleanup(func() { seesTheRealCard(t, g) })
				gpumemtest.Run(t, func() { fits(g, 9*MiB); t.Fatal("its own failure") }, eightFree)
			},
		},
		"CheckMain": {
			want{Env: []string{"SUITE_OPTIONS=headroom"}, Status: "PASS", Says: refused, Omits: []string{"crash"}},
			func(t *testing.T, g *cudatest.GPU) {
				free, total := card(g)
				equal(t, "the figures", [2]gpumemtest.Bytes{free, total}, [2]gpumemtest.Bytes{8 * MiB, 8 * MiB})
				equal(t, "whether it fits", fits(g, 9*MiB), false)
			},
		},
		"gauge mode": {
			want{Env: withoutCUPTI, Status: "SKIP", Says: []string{"did not run", "only the ledger"}},
			neverRuns,
		},
		"CheckMain in gauge mode": {
			want{
				Env:    append([]string{"SUITE_OPTIONS=headroom"}, withoutCUPTI...),
				Status: "PASS", Says: []string{"the tests ran unchecked, on the real card"},
			},
			seesTheRealCard,
		},
		"no injection": {
			want{
				Env:    []string{"GPUMEM_DEVICE=sim", "SIMCUDA_FAULT=no-injection"},
				Status: "SKIP", Says: []string{"does not let an allocation be made to fail"},
			},
			neverRuns,
		},
	})
}

func TestHeadroomDoubtsInjectionThatFailsOnlyOnceThereIsAContext(t *testing.T) {
	w := want{
		Env:    []string{"GPUMEM_DEVICE=sim", "SIMCUDA_FAULT=no-injection"},
		Status: "SKIP", Says: []string{"Headroom: this CUPTI does not let"},
	}
	cudatest.Child(t, w, func(t *testing.T) {
		gpumemtest.Run(t, func() { fits(cudatest.Open(t), 9*MiB) }, eightFree)
	})
}

// The runtime keeps the first total that the driver gave it.
func TestHeadroomThroughTheRuntime(t *testing.T) {
	t.Parallel()
	for name, runtimeStartsInside := range map[string]bool{"inside": true, "before": false} {
		t.Run(name, func(t *testing.T) {
			cudatest.Child(t, want{Status: "PASS"}, func(t *testing.T) {
				g := cudatest.Open(t)
				totalOfRuntime := runtimeTotal(t, g)
				_, realTotal := card(g)
				if !runtimeStartsInside {
					equal(t, "the total before", totalOfRuntime(), realTotal)
				}
				r := measure(t, func() {
					_, total := card(g)
					equal(t, "the total inside", totalOfRuntime(), total)
				}, eightFree)
				equal(t, "whether cudaMalloc was refused", strings.Contains(r.Notes[0], "refused 9 MiB"), !g.Simulated)
				equal(t, "the total afterwards", totalOfRuntime(), realTotal)
			})
		})
	}
}

// runtimeTotal returns a way to read the total from cudaGetDeviceProperties. On a GPU that also tries cudaMalloc.
func runtimeTotal(t *testing.T, g *cudatest.GPU) func() gpumemtest.Bytes {
	if g.Simulated {
		return func() gpumemtest.Bytes {
			properties := new([128]gpumemtest.Bytes)
			g.Call("simGetDeviceProperties", g.Driver.Symbol("cuDeviceTotalMem_v2"), cudatest.Ref(g, properties), 0)
			return properties[288/8]
		}
	}
	call := caller(t, buildWithRuntime(t))
	return func() gpumemtest.Bytes {
		figures := new([4]gpumemtest.Bytes)
		call("card", cudatest.Ref(g, figures))
		equal(t, "cudaMemGetInfo's total", figures[1], figures[2])
		equal(t, "whether 9 MiB fitted", figures[3] == 0, figures[0] >= 9*MiB)
		return figures[2]
	}
}
