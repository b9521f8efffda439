package verdict

import (
	"errors"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/heap"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/traffic"
)

// These outcomes come only from a GPU, so here they are made by hand.
func TestVerdictsOnKernels(t *testing.T) {
	kernel := &ledger.Kernel{Name: "_Z4growv", Heap: ledger.UsesHeap}
	reading := heap.Reading{Size: 8 << 20, Room: 1 << 20}
	for name, c := range map[string]struct {
		heap, traffic bool
		Outcome
		fails, doubts, notes string
	}{
		"a leak": {heap: true, Outcome: Outcome{Heaps: []heap.Change{{Reading: reading, Leaked: 64, Suspects: []string{kernel.Name}}}},
			fails: "gpumem: leaked about 64 B of the in-kernel heap on device 0 (GPU)\n  the heap is 8 MiB, and about 1 MiB of it can still be allocated\n" +
				"  kernels that could have done it: grow()\n  no reclaim can get it back"},
		"a balanced heap":  {heap: true, Outcome: Outcome{Heaps: []heap.Change{{Reading: reading}}}},
		"no reading":       {heap: true, Outcome: Outcome{HeapUnsure: errors.New("why")}, doubts: "DeviceHeap: why"},
		"an unprobed heap": {notes: "grow() can use the in-kernel heap"},
		"no counters":      {heap: true, traffic: true, Outcome: Outcome{TrafficError: errors.New("why")}, doubts: "Traffic: why"},
		"traffic": {heap: true, traffic: true, Outcome: Outcome{Traffic: map[*ledger.Kernel]traffic.Bytes{kernel: {Read: 2048, Written: 1}}},
			notes: "grow() read 2 KiB from DRAM and wrote 1 B, in 3 launches"},
	} {
		limits := NoLeak()
		limits.DeviceHeap, limits.Traffic = c.heap, c.traffic
		c.Result = &ledger.Result{Kernels: []ledger.KernelUse{{Kernel: kernel, Launches: 3}}}
		c.DeviceName = func(int) string { return "GPU" }
		v := Judge(limits, &c.Outcome)
		for _, pair := range [][2]string{{v.Failure, c.fails}, {strings.Join(v.Unmeasured, ""), c.doubts}, {strings.Join(v.Notes, ""), c.notes}} {
			if got, want := pair[0], pair[1]; !strings.HasPrefix(got, want) || (got == "") != (want == "") {
				t.Errorf("%s: got %q, want %q", name, got, want)
			}
		}
	}
}
