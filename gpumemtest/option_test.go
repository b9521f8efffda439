package gpumemtest_test

import (
	"errors"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestBadOptionsAreErrors(t *testing.T) {
	for _, c := range []struct {
		option gpumemtest.Option
		says   string
	}{
		{nil, "option 1 is nil"},
		{gpumemtest.MaxLeak(-1), "MaxLeak: -1 is out of range; pass 0 or more"},
		{gpumemtest.MaxPeak(-1), "MaxPeak"},
		{gpumemtest.MaxPinned(-1), "MaxPinned"},
		{gpumemtest.Headroom(-1), "Headroom: -1 is out of range; pass 0 or more"},
		{gpumemtest.MaxAllocs(-1), "MaxAllocs"},
		{gpumemtest.MaxAllocBytes(-1), "MaxAllocBytes"},
		{gpumemtest.MaxCopied(-1), "MaxCopied"},
		{gpumemtest.Warmup(-1), "Warmup"},
		{gpumemtest.Runs(0), "pass 1 or more"},
		{gpumemtest.IgnoreLeak(""), "IgnoreLeak"},
		{gpumemtest.ReclaimWith(nil), "ReclaimWith"},
		{gpumemtest.Counter("c", nil), "Counter"},
		{gpumemtest.Counter("", func() int64 { return 0 }), "Counter"},
		{gpumemtest.OnlyStream(0), "default stream"},
		{gpumemtest.OnlyStream(1), "default stream"},
		{gpumemtest.OnlyStream(2), "default stream"},
	} {
		_, err := gpumemtest.Measure(func() { t.Error("the block ran") }, c.option)
		if err == nil || errors.Is(err, gpumemtest.ErrUnavailable) {
			t.Fatalf("for %q the error is %v", c.says, err)
		}
		cudatest.Contains(t, err.Error(), "gpumem: ", c.says)
	}
}

func TestMisuseFailsBeforeAnySkip(t *testing.T) {
	t.Parallel()
	nothing := func() {}
	for says, misuse := range map[string]func(*testing.T){
		"Check does not take the option Runs":   func(t *testing.T) { gpumemtest.Check(t, gpumemtest.Runs(2)) },
		"Check does not take the option Warmup": func(t *testing.T) { gpumemtest.Check(t, gpumemtest.Warmup(1)) },
		"Reclaim does not take the option MaxLeak": func(t *testing.T) {
			gpumemtest.Reclaim(t, gpumemtest.MaxLeak(1))
		},
		"FailEachAlloc does not take the option Runs": func(t *testing.T) {
			gpumemtest.FailEachAlloc(t, nothing, gpumemtest.Runs(2))
		},
		"FailEachAlloc does not take the option Headroom": func(t *testing.T) {
			gpumemtest.FailEachAlloc(t, nothing, gpumemtest.Headroom(GiB))
		},
		"MaxPeak: -1 is out of range":    func(t *testing.T) { gpumemtest.Run(t, nothing, gpumemtest.MaxPeak(-1)) },
		"0 is out of range":              func(t *testing.T) { gpumemtest.AllocsPerRun(t, 0, nothing) },
		"the function to measure is nil": func(t *testing.T) { gpumemtest.Run(t, nil) },
		"pass the block of GPU work":     func(t *testing.T) { gpumemtest.FailEachAlloc(t, nil) },
	} {
		t.Run(says, func(t *testing.T) {
			w := want{Env: []string{"GPUMEM_DEVICE=", "CUDA_VISIBLE_DEVICES="}, Status: "FAIL", Says: []string{says}}
			cudatest.Child(t, w, misuse)
		})
	}
}

func TestOptionsAreNotInherited(t *testing.T) {
	g := cudatest.Open(t)
	passes(t, measure(t, func() { fails(t, measure(t, func() { g.Alloc(1) }), "leaked 1 B") }, gpumemtest.MaxLeak(1)))
}
