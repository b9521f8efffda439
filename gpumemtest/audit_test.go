package gpumemtest_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// Untraced calls break the ledger's model on purpose.
func TestDriverCorrectsABrokenModel(t *testing.T) {
	cudatest.Child(t, want{Status: "PASS"}, func(t *testing.T) {
		g := cudatest.Open(t)
		stream, unseen := g.Stream(), g.Source.Untraced
		r := measure(t, func() { address := g.Alloc(1); unseen(func() { g.Free(address) }) })
		passes(t, r)
		notes(t, r, "no longer had 1 allocation")

		graph := g.Capture(stream, func() { g.Make("cuMemAllocAsync", KiB, stream) })
		for says, block := range map[string]func(){
			"3 B more":    func() { g.Make("cuMemAllocAsync", 3, stream) },
			"32 MiB more": func() { launchAndDestroy(g, graph, 0, stream, 1) },
		} {
			before := gpumemtest.TakeSnapshot(t)
			_, err := gpumemtest.Measure(func() { unseen(block) })
			couldNotMeasure(t, err, says+" than gpumem can account for")
			diff := gpumemtest.Diff(before, gpumemtest.TakeSnapshot(t))
			cudatest.Contains(t, diff, "could not measure: the trace missed something")
			passes(t, measure(t, func() {}))
		}

		_, err := gpumemtest.Measure(func() {
			measure(t, func() {}) // its closing audit is too old for the outer check
			unseen(func() { g.Make("cuMemAllocAsync", 5, stream) })
		})
		couldNotMeasure(t, err, "5 B more than gpumem can account for")
	})
}

var programs = flag.Int("programs", 150, "how many random driver programs to compare with the driver's own answers")

// program is a random user of the driver. It does not know what is alive: it asks.
type program struct {
	*cudatest.GPU
	*rand.Rand
	streams, pools []uintptr
	event          uintptr
	sizes          map[uintptr]int64 // of every address that it has been given
}

func (p *program) alive(address uintptr) bool {
	reply, err := p.Driver.GetAll(p.Context, "cuMemGetAddressRange_v2", cuda.Out, cuda.Out, address)
	return err == nil && reply[0] == address
}

func pick(p *program, from []uintptr) uintptr { return from[p.IntN(len(from))] }

func (p *program) allocate(stream uintptr, ways int) (address uintptr) {
	size := uintptr(1 + p.IntN(5000))
	switch p.IntN(ways) {
	case 0:
		address = p.Make("cuMemAllocAsync", size, stream)
	case 1:
		address = p.Make("cuMemAllocFromPoolAsync", size, pick(p, p.pools), stream)
	default:
		address = p.Alloc(size)
	}
	p.sizes[address] = int64(size)
	return address
}

func (p *program) free() {
	p.Call("cuCtxSynchronize")
	addresses := slices.Sorted(maps.Keys(p.sizes))
	live := slices.DeleteFunc(addresses, func(address uintptr) bool { return !p.alive(address) })
	if len(live) > 0 {
		p.Call([]string{"cuMemFree_v2", "cuMemFreeAsync"}[p.IntN(2)], pick(p, live), pick(p, p.streams))
	}
}

func (p *program) graph() {
	origin, side, outside, joins := p.streams[0], p.streams[1], p.streams[2], p.IntN(2) == 0
	follow := func(follower, leader uintptr) {
		if joins {
			p.Call("cuEventRecord", p.event, leader)
			p.Call("cuStreamWaitEvent", follower, p.event, 0)
		}
	}
	p.Call("cuStreamBeginCapture_v2", origin, cuda.CaptureRelaxed)
	follow(side, origin)
	for range p.IntN(4) {
		stream := pick(p, []uintptr{origin, side, outside})
		if address := p.allocate(stream, 2); p.IntN(2) == 0 {
			p.Call("cuMemFreeAsync", address, stream)
		}
	}
	follow(origin, side)
	graph := p.Call("cuStreamEndCapture", origin, cuda.Out)
	flags := uintptr(p.IntN(2))
	launchAndDestroy(p.GPU, graph, flags, origin, p.IntN(2+int(flags)))
}

// virtual makes a block, maps it, and lets go of some of that.
func (p *program) virtual(where uintptr) (leaked int64) {
	base, block := p.Make("cuMemAddressReserve", 2*MiB, 0, 0, 0), p.Make("cuMemCreate", 2*MiB, where, 0)
	p.Call("cuMemMap", base, 2*MiB, 0, block, 0)
	p.Call("cuMemRelease", block)
	if p.IntN(2) == 0 {
		p.Call("cuMemUnmap", base, 2*MiB)
	}
	again, err := p.Try("cuMemRetainAllocationHandle", cuda.Out, base)
	if err != nil {
		return 0
	}
	p.Call("cuMemRelease", again)
	return 2 * MiB
}

func TestLedgerAgreesWithTheDriverOnRandomPrograms(t *testing.T) {
	cudatest.Child(t, want{Flags: []string{fmt.Sprint("-programs=", *programs)}, Status: "PASS"}, func(t *testing.T) {
		g := cudatest.Open(t)
		where := placement(g, 0)
		p := &program{GPU: g, streams: []uintptr{g.Stream(), g.Stream(), g.Stream()}, event: g.Make("cuEventCreate", 2)}
		p.pools = []uintptr{g.Make("cuDeviceGetDefaultMemPool", 0), g.Make("cuMemPoolCreate", where)}
		for seed := range uint64(*programs) {
			p.Rand, p.sizes = rand.New(rand.NewPCG(seed, 0)), map[uintptr]int64{}
			var leaked int64
			r := measure(t, func() {
				for range p.IntN(12) {
					switch p.IntN(8) {
					case 0, 1:
						p.allocate(pick(p, p.streams), 3)
					case 2, 3:
						p.graph()
					case 4:
						leaked += p.virtual(where)
					default:
						p.free()
					}
				}
			})
			for address, size := range p.sizes {
				if p.alive(address) {
					leaked += size
					p.Free(address)
				}
			}
			omits(t, r, "no longer had")
			equal(t, fmt.Sprint("what program ", seed, " leaked"), int64(r.Leaked), leaked)
		}
	})
}

// simulating is the environment in which the simulator has a fault. A real driver takes no notice.
func simulating(fault string) []string { return []string{"SIMCUDA_FAULT=" + fault} }

func TestAuditAllowsForFreesThatTheDriversCountDoesNotFollow(t *testing.T) {
	pass, lagging := want{Status: "PASS"}, want{Env: simulating("lagging-frees"), Status: "PASS"}
	children(t, map[string]scenario{
		"a plain free": {lagging, func(t *testing.T, g *cudatest.GPU) {
			stream := g.Stream()
			passes(t, measure(t, func() { g.Free(allocReady(g, KiB, stream)) }))
		}},
		"a free after its pool has ended": {pass, func(t *testing.T, g *cudatest.GPU) {
			stream, pool := g.Stream(), g.Make("cuMemPoolCreate", placement(g, 0))
			address := g.Make("cuMemAllocFromPoolAsync", KiB, pool, stream)
			g.Call("cuMemFreeAsync", g.Make("cuMemAllocFromPoolAsync", 1, pool, stream), stream)
			g.Call("cuStreamSynchronize", stream)
			g.Call("cuMemPoolDestroy", pool)
			passes(t, measure(t, func() { g.Call("cuMemFreeAsync", address, stream) }))
		}},
	})
}

func TestLaggingFreeExcusesOnlyItsOwnBytes(t *testing.T) {
	cudatest.OnlySimulated(t)
	cudatest.Child(t, want{Env: simulating("lagging-frees"), Status: "PASS"}, func(t *testing.T) {
		g := cudatest.Open(t)
		stream := g.Stream()
		g.Free(allocReady(g, KiB, stream)) // before the block
		_, err := gpumemtest.Measure(func() {
			g.Free(allocReady(g, KiB, stream))
			g.Free(g.Alloc(KiB))
			g.Call("cuMemFreeAsync", allocReady(g, KiB, stream), stream)
			g.Source.Untraced(func() { allocReady(g, 3, stream) })
		})
		couldNotMeasure(t, err, " 3 B more than gpumem can account for")
	})
}

// allocReady allocates from the default pool, and waits until any stream may use the memory.
func allocReady(g *cudatest.GPU, bytes, stream uintptr) uintptr {
	address := g.Make("cuMemAllocAsync", bytes, stream)
	g.Call("cuStreamSynchronize", stream)
	return address
}

func TestWhatAnUnseenPoolHeldAlreadyIsNoDoubt(t *testing.T) {
	cudatest.Child(t, want{Status: "PASS"}, func(t *testing.T) {
		g := cudatest.Open(t)
		stream := g.Stream()
		var pool uintptr
		g.Source.Untraced(func() {
			pool = g.Make("cuMemPoolCreate", placement(g, 0))
			g.Make("cuMemAllocFromPoolAsync", KiB, pool, stream)
		})
		passes(t, measure(t, func() {
			g.Call("cuMemFreeAsync", g.Make("cuMemAllocFromPoolAsync", 1, pool, stream), stream)
		}))
	})
}

func TestDriverIsAWitnessBesideBusyTests(t *testing.T) {
	cudatest.Child(t, want{Status: "PASS"}, func(t *testing.T) {
		g := cudatest.Open(t)
		stream := g.Stream()
		var stop atomic.Bool
		var neighbours sync.WaitGroup
		defer neighbours.Wait()
		defer stop.Store(true)
		for range 4 {
			neighbours.Go(func() {
				_, _ = gpumemtest.Measure(func() {
					for !stop.Load() {
						g.Call("cuMemFreeAsync", g.Make("cuMemAllocAsync", KiB, stream), stream)
					}
				})
			})
		}
		for range 100 {
			passes(t, measure(t, func() {}))
		}
		var err error
		for try := 0; try < 20 && err == nil; try++ { // on a slow machine, a comparison may be left out
			_, err = gpumemtest.Measure(func() { g.Source.Untraced(func() { g.Make("cuMemAllocAsync", 3, stream) }) })
		}
		couldNotMeasure(t, err, "3 B more than gpumem can account for")
	})
}

func TestAllocationInMidCallIsNoDoubt(t *testing.T) {
	cudatest.OnlySimulated(t)
	cudatest.Child(t, want{Status: "PASS"}, func(t *testing.T) {
		g := cudatest.Open(t)
		stream := g.Stream()
		closeCheck := openElsewhere(func() {})
		// The driver has counted it when the check closes, and the ledger has not.
		inMidCall(g, func() { equal(t, "the error", closeCheck().err, nil) }, "cuMemAllocAsync", cuda.Out, KiB, stream)
	})
}

func TestMemoryOfAnotherDeviceThanItsStreamStaysALeak(t *testing.T) {
	cudatest.OnlySimulated(t)
	cudatest.Child(t, want{Env: simulating("separate-devices"), Status: "PASS"}, func(t *testing.T) {
		g := cudatest.Open(t)
		stream, pool := g.Stream(), g.Make("cuMemPoolCreate", placement(g, 1))
		allocate := func() uintptr { return g.Make("cuMemAllocFromPoolAsync", KiB, pool, stream) }
		fails(t, measure(t, func() { allocate() }), "leaked 1 KiB in 1 allocation on device 1") // which has no context
		g.NewContext(1)
		fails(t, measure(t, func() { allocate() }), "leaked 1 KiB in 1 allocation on device 1")
		unseenFree := measure(t, func() {
			address := allocate()
			g.Source.Untraced(func() { g.Call("cuMemFreeAsync", address, stream) })
		})
		passes(t, unseenFree)
		notes(t, unseenFree, "no longer had")
	})
}

// An open capture keeps a check from waiting for the device, so the driver's answers are worth less.
func TestLeakThatTheDriverCannotConfirmStaysALeak(t *testing.T) {
	cudatest.OnlySimulated(t)
	beginCapture := func(g *cudatest.GPU) { g.Call("cuStreamBeginCapture_v2", g.Stream(), cuda.CaptureRelaxed) }
	slow := want{Env: simulating("slow-graphs"), Status: "PASS"}
	children(t, map[string]scenario{
		"its graph has not run yet": {slow, func(t *testing.T, g *cudatest.GPU) {
			stream := g.Stream()
			graph := g.Capture(stream, func() { g.Make("cuMemAllocAsync", KiB, stream) })
			exec := g.Make("cuGraphInstantiateWithFlags", graph, 0)
			beginCapture(g)
			fails(t, measure(t, func() { g.Call("cuGraphLaunch", exec, stream) }), "leaked 1 KiB")
		}},
		"its context gives only errors": {want{Status: "PASS"}, func(t *testing.T, g *cudatest.GPU) {
			other := g.In(g.NewContext(0))
			fault := other.Kernel(cudatest.Kernels, "fault")
			beginCapture(g)
			fails(t, measure(t, func() {
				other.Alloc(5)
				other.Launch(fault, 0, 1, 1)
				_, err := other.Try("cuCtxSynchronize")
				cudatest.Contains(t, fmt.Sprint(err), "LAUNCH_FAILED")
			}), "leaked 5 B")
		}},
	})
}
