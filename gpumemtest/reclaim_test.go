package gpumemtest_test

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestWhatTheCollectorFreesIsANoteOrAFailure(t *testing.T) {
	g := cudatest.Open(t)
	type link struct{ next *link }
	free := worker(t)
	var pool sync.Pool
	owner := func(free func(uintptr)) *link {
		l := new(link)
		runtime.AddCleanup(l, free, g.Alloc(KiB))
		return l
	}
	for name, block := range map[string]func(){
		"a finalizer":           func() { abandon(g, KiB) },
		"a cleanup":             func() { owner(g.Free) },
		"a sync.Pool":           func() { pool.Put(owner(g.Free)) },
		"in mid-block":          func() { abandon(g, KiB); gpumemtest.Reclaim(t) },
		"handed to a goroutine": func() { owner(func(address uintptr) { free(func() { g.Free(address) }) }) },
		"a chain of five": func() {
			last := owner(g.Free)
			for range 5 {
				last = &link{last}
				runtime.SetFinalizer(last, func(*link) {})
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := measure(t, block)
			passes(t, r)
			notes(t, r, "1 KiB was freed only by a finalizer")
			equal(t, "Finalized", r.Finalized, KiB)
			fails(t, measure(t, block, gpumemtest.ExplicitFree()), "1 KiB was freed only by a finalizer or cleanup")
		})
	}
}

func TestFinalizerInTheProgramsOwnCollection(t *testing.T) {
	g := cudatest.Open(t)
	fails(t, measure(t, func() {
		freed := make(chan struct{})
		runtime.AddCleanup(new(*int), func(address uintptr) { g.Free(address); close(freed) }, g.Alloc(KiB))
		runtime.GC()
		<-freed
	}, gpumemtest.ExplicitFree()), "1 KiB was freed only by a finalizer")
}

func TestHookFlushesAQueue(t *testing.T) {
	g := cudatest.Open(t)
	var queued atomic.Uintptr
	flush := gpumemtest.ReclaimWith(func() { g.Free(queued.Swap(0)) })
	block := func() { queued.Store(g.Alloc(10)) }
	fails(t, measure(t, block), "leaked 10 B")
	passes(t, measure(t, block, flush, gpumemtest.ExplicitFree()))

	buffer, host := g.Buffer(8), cudatest.Ref(g, new(int64))
	queuedCopy := gpumemtest.ReclaimWith(func() { g.Call("cuMemcpyHtoD_v2", buffer, host, 8) })
	fails(t, measure(t, func() {}, queuedCopy, gpumemtest.MaxCopied(0)), "copied 8 B")

	finalizerQueues := func() { runtime.AddCleanup(new(*int), queued.Store, g.Alloc(10)) }
	passes(t, measure(t, finalizerQueues, flush))
	fails(t, measure(t, finalizerQueues, flush, gpumemtest.ExplicitFree()), "10 B was freed only by a finalizer")
}

func TestCounterSeesInsideAPool(t *testing.T) {
	cudatest.Open(t)
	var inUse atomic.Int64
	inUse.Store(5)
	counter := gpumemtest.Counter("blocks", inUse.Load)
	fails(t, measure(t, func() { inUse.Add(2) }, counter), `counter "blocks" grew by 2, from 5 to 7`)
	passes(t, measure(t, func() { inUse.Add(1); inUse.Add(-1) }, counter))
	passes(t, measure(t, func() { runtime.AddCleanup(new(*int), inUse.Store, inUse.Add(1)-1) }, counter))
	passes(t, measure(t, func() { inUse.Store(100) }, counter, gpumemtest.Warmup(1)))
}

func TestIdlePoolMemoryIsNoLeakAndReclaimGivesItBack(t *testing.T) {
	w := want{
		Status: "PASS",
		Says:   []string{"trimming pools and graph memory: 32 MiB", "finalizers and cleanups: 1 KiB"},
	}
	cudatest.Child(t, w, func(t *testing.T) {
		g := cudatest.Open(t)
		stream, keepAll := g.Stream(), ^uint64(0)
		pool := g.Make("cuDeviceGetDefaultMemPool", 0)
		g.Call("cuMemPoolSetAttribute", pool, cuda.PoolKeep, cudatest.Ref(g, &keepAll))
		r := gpumemtest.Run(t, func() { g.Call("cuMemFreeAsync", g.Make("cuMemAllocAsync", 1000, stream), stream) })
		notes(t, r, "pools hold 32 MiB idle")
		equal(t, "PoolReserved", gpumemtest.TakeSnapshot(t).Devices[0].PoolReserved, 32*MiB)
		abandon(g, KiB)
		equal(t, "what was reclaimed", gpumemtest.Reclaim(t), 32*MiB+KiB)
		equal(t, "PoolReserved", gpumemtest.TakeSnapshot(t).Devices[0].PoolReserved, 0)
	})
}
