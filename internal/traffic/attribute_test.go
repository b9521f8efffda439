//go:build linux && cgo

package traffic

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/simcuda"
)

func TestRangesGoToKernelsInLaunchOrder(t *testing.T) {
	a, b, totals := &ledger.Kernel{}, &ledger.Kernel{}, map[*ledger.Kernel]Bytes{}
	err := Attribute(totals, &ledger.Launches{Count: 3, Order: []*ledger.Kernel{a, b, a}}, []Bytes{{1, 2}, {10, 20}, {100, 200}})
	if err != nil || totals[a] != (Bytes{101, 202}) || totals[b] != (Bytes{10, 20}) {
		t.Errorf("got %v and %v: %v", totals[a], totals[b], err)
	}
}

func TestEachRefusalHasItsCauseAndFix(t *testing.T) {
	attribute := func(l ledger.Launches) error { return Attribute(nil, &l, nil) }
	_, old := Start(cuda.CUPTI{Library: cuda.FromLookup(simcuda.Lookup())}, 0, 0)
	for says, err := range map[string]error{
		"another test":                    attribute(ledger.Launches{Foreign: true}),
		"launch them one by one":          attribute(ledger.Launches{InGraph: true}),
		"the limit is 1024":               attribute(ledger.Launches{Count: 1025}),
		"saw 0 kernels where":             attribute(ledger.Launches{Count: 1024}),
		"CUPTI 12.6 or later":             old,
		"CAP_SYS_ADMIN":                   explain(&cuda.Error{Code: cuda.CUPTINoPrivilege}),
		"RestrictProfilingToAdminUsers=0": explain(&cuda.Error{Code: cuda.CUPTINoVirtualPrivilege}),
		"stop the other profiler":         explain(&cuda.Error{Code: cuda.CUPTIHardwareBusy}),
		"libnvperf_host.so":               explain(&cuda.Error{Code: 999}),
	} {
		if !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}
