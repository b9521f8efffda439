package render

import (
	"errors"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/verdict"
)

// These outcomes come only from a GPU, so here they are made by hand.
func TestVerdictsOnKernels(t *testing.T) {
	type Outcome = outcome.Outcome
	kernel := &ledger.Kernel{Name: "_Z4growv", Heap: ledger.UsesHeap}
	leaked := outcome.Heap{Size: 8 << 20, Room: 1 << 20, Leaked: 64, Suspects: []string{kernel.Name}}
	doubted := func(f outcome.Figure) (o Outcome) {
		o.Degrade(outcome.Unknown, doubt.If(doubt.Failed, errors.New("why")), f)
		return o
	}
	for name, c := range map[string]struct {
		heap, traffic bool
		Outcome
		fails, doubts, notes string
	}{
		"a leak": {heap: true, Outcome: Outcome{Heaps: []outcome.Heap{leaked}},
			fails: "gpumem: leaked about 64 B of the in-kernel heap on device 0 (GPU)\n" +
				"  the heap is 8 MiB, and about 1 MiB of it can still be allocated\n" +
				"  kernels that could have done it: grow()\n  no reclaim can get it back"},
		"a balanced heap":  {heap: true, Outcome: Outcome{Heaps: []outcome.Heap{{Size: 8 << 20, Room: 1 << 20}}}},
		"no reading":       {heap: true, Outcome: doubted(outcome.HeapLeaks), doubts: "DeviceHeap: why"},
		"an unprobed heap": {notes: "grow() can use the in-kernel heap"},
		"no counters":      {heap: true, traffic: true, Outcome: doubted(outcome.Traffic), doubts: "Traffic: why"},
		"traffic": {heap: true, traffic: true,
			Outcome: Outcome{Traffic: map[*ledger.Kernel]outcome.DRAM{kernel: {Read: 2048, Written: 1}}},
			notes:   "grow() read 2 KiB from DRAM and wrote 1 B, in 3 launches"},
	} {
		limits := verdict.NoLeak()
		if c.heap {
			limits.Max[outcome.HeapLeaks] = 0
		}
		if c.traffic {
			limits.Max[outcome.Traffic] = 0
		}
		c.Usage = &ledger.Usage{Kernels: []ledger.KernelUse{{Kernel: kernel, Launches: 3}}}
		c.DeviceName = func(int) string { return "GPU" }
		v := verdict.Judge(limits, &c.Outcome)
		for _, pair := range [][2]string{
			{Failure(v), c.fails},
			{strings.Join(Doubts(v), ""), c.doubts},
			{strings.Join(Notes(v), ""), c.notes},
		} {
			if got, want := pair[0], pair[1]; !strings.HasPrefix(got, want) || (got == "") != (want == "") {
				t.Errorf("%s: got %q, want %q", name, got, want)
			}
		}
	}
}
