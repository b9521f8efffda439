package gpumemtest

import (
	"errors"
	"slices"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/verdict"
)

// Method is how memory was measured.
type Method string

// Without CUPTI, checks fall back from the ledger to the gauge.
const (
	Ledger Method = "ledger" // every driver call, to the byte
	Gauge  Method = "gauge"  // counters before and after: they give Leaked, and no other figure
)

// Report is what a block did, over all its measured runs and all devices. It is plain data.
// A figure is exact unless a note that begins "not exact" names it as unknown or as a lower bound.
type Report struct {
	Allocs    int   // device and managed allocations
	Allocated Bytes // their sum
	Peak      Bytes // the most that they held at once: requested bytes, in the order of the calls
	Pinned    Bytes // pinned host memory allocated or registered
	Leaked    Bytes // device, managed and pinned memory still alive after reclaim
	Leaks     []Leak
	Finalized Bytes // freed only by finalizers or cleanups

	Footprint *Footprint // nil unless MaxFootprint measured it

	Copies  Copies
	Streams []StreamRow
	Kernels []KernelRow
	Heaps   []HeapRow // with DeviceHeap

	Method     Method
	Resolution Bytes // the smallest step that the method sees
	Simulated  bool
	Notes      []string // what is no failure but explains where memory went
	Unmeasured []string // each limit that could not be measured, with the cause and the fix
	Failure    string   // the text of Err
}

// Err returns nil, or every broken limit as the text that Run prints.
func (r Report) Err() error {
	if r.Failure == "" {
		return nil
	}
	return errors.New(r.Failure)
}

// Footprint is how far the process's real device memory rose during the measured runs,
// and what of that it kept after reclaim.
type Footprint struct{ Peak, Kept Bytes }

// Holding is the live memory or handles of one kind from one call site.
type Holding struct {
	Kind   string // such as "device", "pinned", "stream" or "module"
	API    string // the driver function, such as "cuMemAlloc"
	Device int
	Count  int
	Bytes  Bytes   // 0 for handles
	Stack  []Frame // innermost first
}

// Leak is a Holding that survived reclaim. It is listed even if MaxLeak or a baseline permits it.
type Leak struct {
	Holding
	Stray    bool // it came from a thread or goroutine that the check did not start
	TornDown bool // it was released only by the end of its context
}

// Frame is a line of Go or of native code, or else the function by which a call entered a library.
type Frame struct {
	Function string
	File     string
	Line     int
	Library  string // "" for Go
}

// Copies counts copies by direction.
type Copies struct{ HostToDevice, DeviceToHost, DeviceToDevice Copied }

// Copied is the copies in one direction.
type Copied struct {
	Calls int // each item of a batch is one
	Bytes Bytes
}

// StreamRow is the work on one stream.
type StreamRow struct {
	Stream    uintptr // 0 for the default stream and for calls that take none
	Allocs    int
	Allocated Bytes
	Copies    Copies
	Launches  int
}

// KernelRow is the launches of one kernel. Allocations and copies belong to no kernel.
type KernelRow struct {
	Name     string // demangled
	Launches int
	Streams  []uintptr
	Local    Bytes // for each thread of a launch; -1 if the driver did not say
	Shared   Bytes // for each block of a launch, with the most dynamic shared memory that any asked for; -1 likewise

	Traffic *DRAMTraffic // nil unless Traffic measured it
}

// DRAMTraffic is what moved between a device's cache and its memory during all launches of a kernel.
type DRAMTraffic struct{ Read, Written Bytes }

// HeapRow is the in-kernel heap of one context after the block.
type HeapRow struct {
	Device int
	Size   Bytes
	Room   Bytes // an estimate of what kernels can still allocate
	Leaked Bytes // an estimate, and no part of Report.Leaked
}

func newReport(v *verdict.Verdict) Report {
	o := v.Outcome
	r := Report{
		Allocs: o.Total.Allocated.Count, Allocated: Bytes(o.Total.Allocated.Bytes), Peak: Bytes(o.Peak),
		Pinned: Bytes(o.Pinned), Leaked: Bytes(v.Leaked), Finalized: Bytes(ledger.Sum(v.Finalized)),
		Method: Ledger, Resolution: 1, Simulated: o.Simulated,
		Notes: append(render.Inexact(o), render.Notes(v)...), Unmeasured: render.Doubts(v), Failure: render.Failure(v),
	}
	if f := o.Footprint; f != nil {
		r.Footprint = &Footprint{Bytes(f.Peak), Bytes(f.Kept)}
	}
	if o.Gauge != nil {
		r.Method, r.Resolution = Gauge, Bytes(o.Gauge.Step)
	}
	for _, h := range v.Known {
		r.Leaked += Bytes(h.Bytes)
	}
	for _, h := range ledger.Alike(slices.Concat(v.Leaks, v.Known)) {
		r.Leaks = append(r.Leaks, Leak{newHolding(h), h.Stray, h.TornDown})
	}
	var copies [3]ledger.Amount
	for _, s := range o.Streams {
		r.Streams = append(r.Streams, StreamRow{
			Stream:    s.Stream,
			Allocs:    s.Allocated.Count,
			Allocated: Bytes(s.Allocated.Bytes),
			Copies:    newCopies(s.Copies),
			Launches:  s.Launches,
		})
		for direction, amount := range s.Copies {
			copies[direction] = copies[direction].Plus(amount)
		}
	}
	r.Copies = newCopies(copies)
	for _, k := range o.Kernels {
		row := KernelRow{
			Name:     render.Symbol(k.Name),
			Launches: k.Launches,
			Streams:  k.Streams,
			Local:    Bytes(k.Local),
			Shared:   Bytes(k.Shared),
		}
		if k.Shared >= 0 {
			row.Shared += Bytes(k.DynamicShared)
		}
		if moved, ok := o.Traffic[k.Kernel]; ok {
			row.Traffic = &DRAMTraffic{Bytes(moved.Read), Bytes(moved.Written)}
		}
		r.Kernels = append(r.Kernels, row)
	}
	for _, h := range o.Heaps {
		r.Heaps = append(r.Heaps, HeapRow{h.Device, Bytes(h.Size), Bytes(h.Room), Bytes(h.Leaked)})
	}
	return r
}

func newCopies(by [3]ledger.Amount) Copies {
	one := func(d ledger.Direction) Copied { return Copied{by[d].Count, Bytes(by[d].Bytes)} }
	return Copies{one(ledger.ToDevice), one(ledger.ToHost), one(ledger.OnDevice)}
}

func newHolding(h ledger.Holding) Holding {
	holding := Holding{Kind: h.Kind.String(), API: h.Site.API, Device: h.Device, Count: h.Count, Bytes: Bytes(h.Bytes)}
	for _, f := range h.Site.Shown() {
		f.Function = render.Symbol(f.Function)
		holding.Stack = append(holding.Stack, Frame(f))
	}
	return holding
}
