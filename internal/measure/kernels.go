package measure

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/device"
	"github.com/gpumem/gpumem/internal/heap"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/traffic"
	"github.com/gpumem/gpumem/internal/verdict"
)

var (
	errSimulated  = errors.New("the simulated device runs no kernel; run this test on a GPU")
	errNewContext = errors.New("the block launched kernels in a context that did not exist when it began, or that its warm-up did not use; open the context first, or use Warmup(1)")
	errEnded      = errors.New("a context ended in mid-block; close it after the check")
	errCounting   = errors.New("another check is using the hardware counters; do not run two with Traffic at once")
)

// counting is held by the one check that has the hardware counters.
var counting sync.Mutex

// kernelWatch is the state of DeviceHeap and Traffic, which look at each context before and after.
type kernelWatch struct {
	*Session
	contexts map[cuda.Context]*watched
	unserial func()
	counting bool
	err      error // why neither can be measured
}

type watched struct {
	birth      uint64
	probe      *heap.Probe
	before     heap.Reading
	heapErr    error
	profiler   *traffic.Profiler
	trafficErr error
	ended      bool
}

func (s *Session) watchKernels() *kernelWatch {
	d := s.device
	w := &kernelWatch{Session: s, contexts: map[cuda.Context]*watched{}, unserial: d.Tracer.Serialise()}
	if d.Simulated {
		w.err = errSimulated
		return w
	}
	contexts := d.Ledger.Contexts(s.scope)
	if len(contexts) == 0 {
		contexts = d.Contexts()
	}
	w.counting = s.plan.Traffic && counting.TryLock()
	w.quietly(contexts, w.start, func() { d.Ledger.TakeLaunches(s.scope) })
	return w
}

// quietly calls each for every context, idle and current, and then last, while no launch of the program's gets through.
func (w *kernelWatch) quietly(contexts []cuda.Context, each func(cuda.Context, int, error), last func()) {
	d := w.device
	var busy error
	held := d.Tracer.WithoutLaunches(func() {
		busy = d.Visit(contexts, func(ctx cuda.Context, ordinal int) {
			err := device.ErrCapturing
			if !d.Tracer.Capturing() {
				err = d.Driver.Call(ctx, "cuCtxSynchronize")
			}
			_ = d.Driver.Do(ctx, func() error { // Visit keeps the context alive
				each(ctx, ordinal, err)
				return nil
			})
		})
		last()
	})
	w.err = cmp.Or(w.err, held, busy)
}

func (w *kernelWatch) start(ctx cuda.Context, ordinal int, err error) {
	d := w.device
	c := &watched{birth: d.Tracer.Birth(ctx), heapErr: err, trafficErr: err, ended: true}
	w.contexts[ctx] = c
	if err == nil && w.plan.DeviceHeap {
		if c.probe, c.heapErr = heap.Load(d.Driver, ctx); c.heapErr == nil {
			c.before, c.heapErr = c.probe.Read()
		}
	}
	if err == nil && w.counting {
		c.profiler, c.trafficErr = traffic.Start(d.Tracer.CUPTI, ctx, ordinal)
	} else if !w.counting {
		c.trafficErr = errCounting
	}
}

// finish takes the second readings, or with a nil outcome only cleans up. w may be nil.
func (w *kernelWatch) finish(o *verdict.Outcome) {
	if w == nil {
		return
	}
	w.kernels = nil
	defer w.unserial()
	if w.counting {
		defer counting.Unlock()
	}
	wanted := o != nil
	if !wanted {
		o = &verdict.Outcome{}
	}
	o.Traffic = map[*ledger.Kernel]traffic.Bytes{}
	logs := sync.OnceValue(func() map[uintptr]*ledger.Launches { return w.device.Ledger.TakeLaunches(w.scope) })
	w.quietly(slices.Sorted(maps.Keys(w.contexts)), func(ctx cuda.Context, ordinal int, err error) {
		if c := w.contexts[ctx]; c.birth == w.device.Tracer.Birth(ctx) {
			launches := cmp.Or(logs()[ctx], &ledger.Launches{})
			c.ended = false
			c.stopTraffic(o, launches, err, wanted)
			c.stopHeap(o, launches, err, wanted, ordinal)
		}
	}, func() { logs() })

	o.HeapUnsure, o.TrafficError = w.err, w.err
	for _, c := range w.contexts {
		if c.ended && c.profiler != nil {
			c.profiler.Abandon()
		}
	}
	// What went wrong in a context matters only if the block launched there.
	for ctx, launches := range logs() {
		c := w.contexts[ctx]
		switch {
		case launches.Count == 0 && !launches.Unowned:
			continue
		case c == nil:
			c = &watched{heapErr: errNewContext, trafficErr: errNewContext}
		case c.ended:
			c.heapErr, c.trafficErr = errEnded, errEnded
		}
		o.HeapUnsure, o.TrafficError = cmp.Or(o.HeapUnsure, c.heapErr), cmp.Or(o.TrafficError, c.trafficErr)
	}
	if !w.plan.DeviceHeap {
		o.HeapUnsure = nil
	}
	if !w.plan.Traffic || o.TrafficError != nil {
		o.Traffic = nil
	}
}

func (c *watched) stopTraffic(o *verdict.Outcome, launches *ledger.Launches, idleErr error, wanted bool) {
	if c.profiler == nil {
		return
	}
	wanted = wanted && idleErr == nil && traffic.Attributable(launches) == nil
	ranges, err := c.profiler.Stop(wanted)
	if c.trafficErr = cmp.Or(idleErr, err); c.trafficErr == nil {
		c.trafficErr = traffic.Attribute(o.Traffic, launches, ranges)
	}
}

func (c *watched) stopHeap(o *verdict.Outcome, launches *ledger.Launches, idleErr error, wanted bool, ordinal int) {
	if c.probe == nil {
		return
	}
	if c.heapErr = cmp.Or(c.heapErr, idleErr); idleErr != nil {
		return // unloading waits for the device too
	}
	defer func() { c.heapErr = cmp.Or(c.heapErr, c.probe.Close()) }()
	if c.heapErr != nil || !wanted {
		return
	}
	after, err := c.probe.Read()
	if c.heapErr = err; err != nil {
		return
	}
	change, err := heap.Compare(c.before, after, launches)
	if c.heapErr, change.Device = err, ordinal; err == nil {
		o.Heaps = append(o.Heaps, change)
	}
}
