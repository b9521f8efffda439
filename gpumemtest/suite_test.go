package gpumemtest_test

import (
	"strings"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// suiteOptions are what TestMain gives to CheckMain in a child process.
var suiteOptions = map[string]options{
	"none":      nil,
	"no grace":  {gpumemtest.Grace(0)},
	"one byte":  {gpumemtest.MaxLeak(1)},
	"headroom":  {gpumemtest.Headroom(8 * MiB)},
	"misplaced": {gpumemtest.MaxPeak(1)},
}

func TestCheckMain(t *testing.T) {
	t.Parallel()
	guarded := func(env ...string) []string { return append([]string{"SUITE_OPTIONS=none"}, env...) }
	leak := func(t *testing.T) { cudatest.Open(t).Alloc(1) }
	idle := func(*testing.T) {}
	once := func(t *testing.T, output string) {
		equal(t, "the number of reports", strings.Count(output, "gpumem: leaked"), 1)
	}
	const noGPU = "CUDA_VISIBLE_DEVICES="
	for name, c := range map[string]struct {
		want
		body func(*testing.T)
	}{
		"clean": {
			want{Env: guarded(), Status: "PASS", Omits: []string{"gpumem:"}},
			func(t *testing.T) { cudatest.Open(t).Buffer(1) },
		},
		"leak": {
			want{
				Env:    guarded(),
				Status: "PASS",
				Exit:   1,
				Says:   []string{"gpumem: leaked 1 B", "in gpumemtest_test.TestCheckMain"},
			},
			leak,
		},
		"allowed": {want{Env: []string{"SUITE_OPTIONS=one byte"}, Status: "PASS"}, leak},
		"stray": {
			want{Env: guarded(), Status: "PASS", Exit: 1, Says: []string{"gpumem: leaked 1 B"}},
			func(t *testing.T) {
				older := worker(t)
				gpumemtest.Check(t, gpumemtest.OwnGoroutines())
				older(func() { leak(t) })
			},
		},
		"reported by the test": {
			want{Env: guarded(), Status: "FAIL", Then: once},
			func(t *testing.T) { gpumemtest.Check(t); leak(t) },
		},
		"allowed by the test": {
			want{Env: guarded(), Status: "PASS"},
			func(t *testing.T) { gpumemtest.Check(t, gpumemtest.MaxLeak(1)); leak(t) },
		},
		"kept by a warm-up": {want{Env: guarded(), Status: "PASS"}, func(t *testing.T) {
			calls := 0
			gpumemtest.Run(t, func() {
				calls++
				if calls == 1 {
					leak(t)
				}
			}, gpumemtest.Warmup(1))
		}},
		"left by a skipped test": {
			want{Env: guarded(), Status: "SKIP", Exit: 1},
			func(t *testing.T) { gpumemtest.Check(t); leak(t); t.Skip() },
		},
		"failing test": {
			want{Env: guarded(), Status: "FAIL", Omits: []string{"gpumem:"}},
			func(t *testing.T) { t.Error("its own failure") },
		},
		"GPU unused": {want{Env: guarded(), Status: "PASS", Omits: []string{"gpumem:"}}, idle},
		"GPU unused in gauge mode": {
			want{Env: guarded("GPUMEM_CUPTI=off"), Status: "PASS", Omits: []string{"gpumem:"}},
			idle,
		},
		"no GPU": {
			want{Env: guarded(noGPU, "GPUMEM_DEVICE="), Status: "PASS", Says: []string{"could not measure: no GPU"}},
			idle,
		},
		"no GPU in GPU CI": {
			want{Env: guarded(noGPU, "GPUMEM_DEVICE=gpu"), Status: "PASS", Exit: 1, Says: []string{"no GPU"}},
			idle,
		},
	} {
		t.Run(name, func(t *testing.T) { cudatest.Child(t, c.want, c.body) })
	}
}

func TestCheckMainInGaugeModeDoubtsAContextThatItCannotFind(t *testing.T) {
	if cudatest.OpenBare(t).Simulated {
		t.Skip("the simulator has no NVML")
	}
	w := want{
		Env:    []string{"SUITE_OPTIONS=none", "GPUMEM_CUPTI=off", "GPUMEM_DEVICE=gpu"},
		Status: "PASS",
		Exit:   1,
		Says:   []string{"could not measure"},
	}
	cudatest.Child(t, w, func(t *testing.T) {
		g := cudatest.OpenBare(t)
		g.In(g.NewContext(0)).Alloc(64 * MiB)
	})
}

func TestCheckMainRefusesBudgets(t *testing.T) {
	output, err := cudatest.Command(t.Context(), t, want{Env: []string{"SUITE_OPTIONS=misplaced"}}).CombinedOutput()
	equal(t, "whether it failed", err != nil, true)
	cudatest.Contains(t, string(output), "CheckMain does not take the option MaxPeak")
}

func TestCachedResultIsNotReusedUnderOtherVariables(t *testing.T) {
	cudatest.OnlySimulated(t)
	t.Parallel()
	m := cudatest.NewModule(t, map[string]string{"model_test.go": `package model
import ("testing"; "github.com/gpumem/gpumem/gpumemtest")
func TestMain(m *testing.M) { gpumemtest.CheckMain(m) }
func TestNothing(*testing.T) {}`})
	run := func(env ...string) string {
		output, _ := m.Run(append(env, "CUDA_VISIBLE_DEVICES="), "go", "test", ".")
		return output
	}
	run("GPUMEM_DEVICE=")
	cudatest.Contains(t, run("GPUMEM_DEVICE="), "(cached)")
	cudatest.Contains(t, run("GPUMEM_DEVICE=gpu"), "no GPU", "FAIL")
	cudatest.Contains(t, run("GPUMEM_DEVICE=", "GPUMEM_CUPTI=/no/such.so"), "is of no use", "FAIL")
}
