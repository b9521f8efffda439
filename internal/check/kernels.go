package check

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/probe"
)

// counting is held by the one check that has the hardware counters.
var counting sync.Mutex

// kernelWatch is the state of DeviceHeap and Traffic, which look at each context before and after.
type kernelWatch struct {
	*Check
	order    outcome.Order
	contexts map[cuda.Context]*watched
	counting bool
	doubt    *doubt.Doubt // about both
}

// watched is one context.
type watched struct {
	birth                   uint64 // see outcome.Paused
	probe                   *probe.Heap
	before                  probe.HeapReading
	profiler                *probe.Profiler
	heapDoubt, trafficDoubt *doubt.Doubt
	ended                   bool // it is, unless finish finds it again
}

func (c *Check) watchKernels(orderer outcome.Orderer) *kernelWatch {
	w := &kernelWatch{Check: c, contexts: map[cuda.Context]*watched{}, order: orderer.Order(c.scope)}
	if c.device.Simulated {
		w.doubt = doubt.Of(doubt.Simulated)
		return w
	}
	w.counting = c.plan.Asks(outcome.Traffic) && counting.TryLock()
	_, w.doubt = w.order.Pause(nil, w.start)
	return w
}

func (w *kernelWatch) start(p outcome.Paused) {
	c := &watched{birth: p.Birth, heapDoubt: p.NotIdle, trafficDoubt: p.NotIdle, ended: true}
	w.contexts[p.Context] = c
	if p.NotIdle == nil && w.plan.Asks(outcome.HeapLeaks) {
		c.startHeap(w.device.Driver, p.Context)
	}
	if !w.counting {
		c.trafficDoubt = doubt.Of(doubt.TrafficInUse)
	} else if p.NotIdle == nil {
		c.profiler, c.trafficDoubt = probe.StartTraffic(w.device.CUPTI, p.Context, p.Device)
	}
}

func (c *watched) startHeap(driver *cuda.Driver, ctx cuda.Context) {
	heap, err := probe.LoadHeap(driver, ctx)
	if err != nil {
		c.heapDoubt = doubt.If(doubt.Failed, err)
		return
	}
	c.probe = heap
	c.before, c.heapDoubt = heap.Read()
}

// finish takes the second readings if they are wanted, and cleans up.
func (w *kernelWatch) finish(wanted bool) {
	w.kernels = nil
	defer w.order.Stop()
	if w.counting {
		defer counting.Unlock()
	}
	o := &w.outcome
	o.Traffic = map[*ledger.Kernel]outcome.DRAM{}
	logs, busy := w.order.Pause(slices.Sorted(maps.Keys(w.contexts)), func(p outcome.Paused) {
		if c := w.contexts[p.Context]; c != nil && c.birth == p.Birth {
			c.ended = false
			c.stopTraffic(o, p, wanted)
			c.stopHeap(o, p, wanted)
		}
	})
	o.Degrade(outcome.Unknown, cmp.Or(w.doubt, busy), outcome.HeapLeaks, outcome.Traffic)
	for _, c := range w.contexts {
		if c.ended && c.profiler != nil {
			c.profiler.Abandon()
		}
	}
	// What went wrong in a context matters only if the block launched there.
	for ctx, launches := range logs {
		c := w.contexts[ctx]
		switch {
		case launches.Count == 0 && !launches.Doubted:
		case c == nil:
			o.Degrade(outcome.Unknown, doubt.Of(doubt.UnwatchedContext), outcome.HeapLeaks, outcome.Traffic)
		case c.ended:
			o.Degrade(outcome.Unknown, doubt.Of(doubt.ContextEnded), outcome.HeapLeaks, outcome.Traffic)
		default:
			o.Degrade(outcome.Unknown, c.heapDoubt, outcome.HeapLeaks)
			o.Degrade(outcome.Unknown, c.trafficDoubt, outcome.Traffic)
		}
	}
	if !w.plan.Asks(outcome.Traffic) || o.Figures[outcome.Traffic].Doubt != nil {
		o.Traffic = nil
	}
}

func (c *watched) stopTraffic(o *outcome.Outcome, p outcome.Paused, wanted bool) {
	if c.profiler == nil {
		return
	}
	ranges, why := c.profiler.Stop(wanted && p.NotIdle == nil && probe.Attributable(p.Launches) == nil)
	c.trafficDoubt = cmp.Or(p.NotIdle, why)
	if c.trafficDoubt == nil {
		c.trafficDoubt = probe.Attribute(o.Traffic, p.Launches, ranges)
	}
}

func (c *watched) stopHeap(o *outcome.Outcome, p outcome.Paused, wanted bool) {
	c.heapDoubt = cmp.Or(c.heapDoubt, p.NotIdle)
	if c.probe == nil || p.NotIdle != nil {
		return // unloading waits for the device too
	}
	defer func() { c.heapDoubt = cmp.Or(c.heapDoubt, doubt.If(doubt.Failed, c.probe.Close())) }()
	if c.heapDoubt != nil || !wanted {
		return
	}
	after, why := c.probe.Read()
	if why != nil {
		c.heapDoubt = why
		return
	}
	change, why := probe.CompareHeap(c.before, after, p.Launches)
	if why != nil {
		c.heapDoubt = why
		return
	}
	change.Device = p.Device
	o.Heaps = append(o.Heaps, change)
}
