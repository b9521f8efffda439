//go:build linux && cgo

package probe

import (
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/simcuda"
)

func TestRangesGoToKernelsInLaunchOrder(t *testing.T) {
	a, b := &ledger.Kernel{}, &ledger.Kernel{}
	totals := map[*ledger.Kernel]outcome.DRAM{}
	launches := &outcome.Launches{Count: 3, Order: []*ledger.Kernel{a, b, a}}
	err := Attribute(totals, launches, []outcome.DRAM{dram(1, 2), dram(10, 20), dram(100, 200)})
	if err != nil || totals[a] != dram(101, 202) || totals[b] != dram(10, 20) {
		t.Errorf("got %v and %v: %v", totals[a], totals[b], err)
	}
}

func TestEachRefusalHasItsCauseAndFix(t *testing.T) {
	attribute := func(l outcome.Launches) *doubt.Doubt { return Attribute(nil, &l, nil) }
	_, old := StartTraffic(cuda.CUPTI{Library: cuda.FromLookup(simcuda.Lookup())}, 0, 0)
	for says, err := range map[string]*doubt.Doubt{
		"another test":                    attribute(outcome.Launches{Foreign: true}),
		"launch them one by one":          attribute(outcome.Launches{InGraph: true}),
		"the limit is 1024":               attribute(outcome.Launches{Count: 1025}),
		"saw 0 kernels where":             attribute(outcome.Launches{Count: 1024}),
		"CUPTI 12.6 or later":             old,
		"CAP_SYS_ADMIN":                   explain(&cuda.Error{Code: cuda.CUPTINoPrivilege}),
		"RestrictProfilingToAdminUsers=0": explain(&cuda.Error{Code: cuda.CUPTINoVirtualPrivilege}),
		"stop the other profiler":         explain(&cuda.Error{Code: cuda.CUPTIHardwareBusy}),
		"libnvperf_host.so":               explain(&cuda.Error{Code: 999}),
	} {
		if !strings.Contains(render.Doubt(err), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func dram(read, written int64) outcome.DRAM { return outcome.DRAM{Read: read, Written: written} }
