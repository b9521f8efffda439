package gpumemtest_test

import (
	"errors"
	"os"
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

type scenario struct {
	want
	body func(t *testing.T, g *cudatest.GPU)
}

func children(t *testing.T, scenarios map[string]scenario) {
	t.Parallel()
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) {
			cudatest.Child(t, s.want, func(t *testing.T) { s.body(t, cudatest.Open(t)) })
		})
	}
}

func TestVerdicts(t *testing.T) {
	leaked := []string{"gpumem: leaked 1 B"}
	children(t, map[string]scenario{
		"Check passes": {want{Status: "PASS", Omits: leaked}, func(t *testing.T, g *cudatest.GPU) {
			gpumemtest.Check(t)
			defer g.Free(g.Alloc(1))
			g.Buffer(1)
		}},
		"Check fails at its own line": {
			want{Status: "FAIL", Says: leaked, Omits: []string{"check.go", "tell.go"}},
			func(t *testing.T, g *cudatest.GPU) {
				gpumemtest.Check(t)
				g.Alloc(1)
			},
		},
		"Check has budgets": {
			want{Status: "FAIL", Says: []string{"MaxAllocs is 0"}},
			func(t *testing.T, g *cudatest.GPU) {
				gpumemtest.Check(t, gpumemtest.MaxAllocs(0))
				g.Free(g.Alloc(1))
			},
		},
		"Check covers parallel subtests": {want{Status: "FAIL", Says: leaked}, func(t *testing.T, g *cudatest.GPU) {
			gpumemtest.Check(t)
			t.Run("sub", func(t *testing.T) { t.Parallel(); g.Alloc(1) })
		}},
		"Check skips after parallel subtests": {
			want{Status: "SKIP", Says: []string{"could not measure"}},
			func(t *testing.T, g *cudatest.GPU) {
				gpumemtest.Check(t, gpumemtest.MaxCopied(0))
				t.Run("sub", func(t *testing.T) { t.Parallel(); launchEditedGraph(g) })
			},
		},
		"Check skips": {
			want{Status: "SKIP", Says: []string{"could not measure", "an earlier cleanup ran"}},
			func(t *testing.T, g *cudatest.GPU) {
				t.Cleanup(func() { t.Log("an earlier cleanup ran") })
				gpumemtest.Check(t, gpumemtest.MaxCopied(0))
				launchEditedGraph(g)
			},
		},
		"Check only logs after a failure": {
			want{Status: "FAIL", Says: append(leaked, "ending early")},
			func(t *testing.T, g *cudatest.GPU) {
				gpumemtest.Check(t)
				g.Alloc(1)
				t.Fatal("its own failure")
			},
		},
		"Check only logs after a skip": {want{Status: "SKIP", Says: leaked}, func(t *testing.T, g *cudatest.GPU) {
			gpumemtest.Check(t)
			g.Alloc(1)
			t.Skip()
		}},
		"Check is silent in a panic": {
			want{Status: "FAIL", Exit: 2, Says: []string{"panic: oops"}, Omits: leaked},
			func(t *testing.T, g *cudatest.GPU) {
				gpumemtest.Check(t)
				g.Alloc(1)
				panic("oops")
			},
		},
		"Run fails and goes on": {
			want{Status: "FAIL", Says: append(leaked, "went on with 1 B"), Omits: []string{"check.go", "tell.go"}},
			func(t *testing.T, g *cudatest.GPU) {
				t.Log("went on with", gpumemtest.Run(t, func() { g.Alloc(1) }).Leaked)
			},
		},
		"Run recovers no panic": {
			want{Status: "FAIL", Exit: 2, Says: []string{"panic: oops"}, Omits: leaked},
			func(t *testing.T, g *cudatest.GPU) {
				gpumemtest.Run(t, func() { g.Alloc(1); panic("oops") })
			},
		},
		"Run gives no verdict after Fatal": {want{Status: "FAIL", Omits: leaked}, func(t *testing.T, g *cudatest.GPU) {
			gpumemtest.Run(t, func() { g.Alloc(1); t.Fatal("its own failure") })
		}},
		"Run gives no verdict after Skip": {want{Status: "SKIP", Omits: leaked}, func(t *testing.T, g *cudatest.GPU) {
			gpumemtest.Run(t, func() { g.Alloc(1); t.Skip() })
		}},
		"an abandoned block loses no leak": {want{Status: "FAIL", Says: leaked}, func(t *testing.T, g *cudatest.GPU) {
			gpumemtest.Check(t)
			t.Run("sub", func(t *testing.T) { gpumemtest.Run(t, func() { g.Alloc(1); t.Skip() }) })
		}},
		"a violation outranks a doubt": {
			want{Status: "FAIL", Says: append(leaked, "could not measure: MaxCopied")},
			func(t *testing.T, g *cudatest.GPU) {
				gpumemtest.Run(t, func() { g.Alloc(1); launchEditedGraph(g) }, gpumemtest.MaxCopied(0))
			},
		},
		"a kernel faults": {
			want{
				Status: "FAIL",
				Says:   []string{"reported an error", "compute-sanitizer names it"},
				Omits:  []string{") (simulated)"}, // the device's name has said so
			},
			func(t *testing.T, g *cudatest.GPU) {
				kernel := g.Kernel(cudatest.Kernels, "fault")
				gpumemtest.Run(t, func() { g.Launch(kernel, 0, 1, 1) })
			},
		},
		"a hook panics": {
			want{Status: "FAIL", Says: append(leaked, "a ReclaimWith hook panicked: oops")},
			func(t *testing.T, g *cudatest.GPU) {
				gpumemtest.Run(t, func() { g.Alloc(1) }, gpumemtest.ReclaimWith(func() { panic("oops") }))
			},
		},
		"a counter panics": {
			want{Status: "FAIL", Says: []string{"counter c panicked: oops"}},
			func(t *testing.T, _ *cudatest.GPU) {
				gpumemtest.Check(t, gpumemtest.Counter("c", func() int64 { panic("oops") }))
			},
		},
		"a finalizer blocks": {
			want{Status: "FAIL", Says: append(leaked, "has been blocked")},
			func(t *testing.T, g *cudatest.GPU) {
				gpumemtest.Run(t, func() {
					g.Alloc(1)
					runtime.SetFinalizer(new(*int), func(**int) { select {} })
				})
			},
		},
		"the primary context is reset": {
			want{Status: "FAIL", Says: append(leaked, "context teardown")},
			func(t *testing.T, g *cudatest.GPU) {
				gpumemtest.Run(t, func() { g.Alloc(1); g.In(0).Call("cuDevicePrimaryCtxReset_v2", 0) })
			},
		},
		"inside a synctest bubble": {
			want{Status: "FAIL", Says: []string{"synctest bubble"}},
			func(t *testing.T, _ *cudatest.GPU) {
				synctest.Test(t, func(t *testing.T) { gpumemtest.Check(t) })
			},
		},
	})
}

func TestEnvironment(t *testing.T) {
	t.Parallel()
	const noGPU, sim = "CUDA_VISIBLE_DEVICES=", "GPUMEM_DEVICE=sim"
	for name, w := range map[string]want{
		"no GPU": {
			Env:    []string{noGPU, "GPUMEM_DEVICE="},
			Status: "SKIP",
			Says:   []string{"could not measure: no GPU", "GPUMEM_DEVICE=sim"},
		},
		"no GPU in GPU CI": {
			Env:    []string{noGPU, "GPUMEM_DEVICE= GPU "},
			Status: "FAIL",
			Says:   []string{"no GPU", "makes that a failure"},
		},
		"the simulator": {Env: []string{"GPUMEM_DEVICE= Sim"}, Status: "PASS", Says: []string{"simulated"}},
		"an unknown device": {
			Env:    []string{"GPUMEM_DEVICE=tpu"},
			Status: "FAIL",
			Says:   []string{`"tpu" is unknown; set it to gpu or sim`},
		},
		"a missing libcupti": {
			Env:    []string{"GPUMEM_CUPTI=/no/such.so"},
			Status: "FAIL",
			Says:   []string{`"/no/such.so" is of no use: no such file`, "or to off"},
		},
		"cuInit fails": {
			Env:    []string{sim, "SIMCUDA_FAULT=init"},
			Status: "SKIP",
			Says:   []string{"cuInit: CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"},
		},
		"CUPTI is turned off": {
			Env:    []string{"GPUMEM_CUPTI= OFF"},
			Status: "PASS",
			Says:   []string{"gauge mode", "unset GPUMEM_CUPTI=off"},
		},
		"CUPTI is not CUPTI": {
			Env:    []string{sim, "SIMCUDA_FAULT=cupti-missing"},
			Status: "PASS",
			Says:   []string{"gauge mode", "install CUPTI 13"},
		},
		"CUPTI is taken": {
			Env:    []string{sim, "SIMCUDA_FAULT=cupti-taken"},
			Status: "PASS",
			Says:   []string{"gauge mode", "holds CUPTI"},
		},
		"CUPTI delivers nothing": {
			Env:    []string{sim, "SIMCUDA_FAULT=cupti-silent"},
			Status: "PASS",
			Says:   []string{"gauge mode", "delivers no callbacks"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			cudatest.Child(t, w, func(t *testing.T) {
				if w.Status == "PASS" {
					cudatest.Open(t)
				}
				gpumemtest.Check(t)
			})
		})
	}
}

func TestEnvironmentCannotChangeLater(t *testing.T) {
	cudatest.Open(t)
	t.Setenv("GPUMEM_CUPTI", "off")
	_, err := gpumemtest.Measure(func() { t.Error("the block ran") })
	if err == nil || errors.Is(err, gpumemtest.ErrUnavailable) {
		t.Fatalf("the error is %v, want one that fails the test", err)
	}
	cudatest.Contains(t, err.Error(), "changed after gpumem's first use")
}

func TestClearedEnvironmentChangesNothing(t *testing.T) {
	children(t, map[string]scenario{
		"the device": {want{Status: "PASS"}, func(t *testing.T, g *cudatest.GPU) {
			os.Clearenv()
			cudatest.Must(0, os.Setenv("HOME", "/"))
			fails(t, measure(t, func() { g.Buffer(1) }), "leaked 1 B")
		}},
		"the method": {want{Env: withoutCUPTI, Status: "PASS"}, func(t *testing.T, _ *cudatest.GPU) {
			os.Clearenv()
			equal(t, "the method", measure(t, func() {}).Method, gpumemtest.Gauge)
		}},
	})
	t.Run("strictness, even before the first use", func(t *testing.T) {
		w := want{Env: []string{"GPUMEM_DEVICE=gpu", "GPUMEM_CUPTI=off"}, Status: "FAIL", Says: []string{"makes that a failure"}}
		cudatest.Child(t, w, func(t *testing.T) {
			os.Clearenv()
			gpumemtest.Check(t, gpumemtest.MaxPeak(0))
		})
	})
}

func TestBrokenLibcuptiIsNamed(t *testing.T) {
	cudatest.OnlyReal(t)
	w := want{Env: []string{"GPUMEM_CUPTI=" + os.DevNull}, Status: "FAIL", Says: []string{"is of no use"}}
	cudatest.Child(t, w, func(t *testing.T) {
		gpumemtest.Check(t)
	})
}

func TestProcessWithoutAContextIsNotObserved(t *testing.T) {
	t.Parallel()
	for name, check := range map[string]func(*testing.T){
		"Check": func(t *testing.T) { gpumemtest.Check(t) },
		"Run":   func(t *testing.T) { gpumemtest.Run(t, func() {}) },
	} {
		t.Run(name, func(t *testing.T) {
			w := want{Status: "SKIP", Says: []string{"could not measure: this process has used no CUDA context"}}
			cudatest.Child(t, w, check)
		})
	}
}

func TestCUPTIFailingInMidBlockIsNoPass(t *testing.T) {
	t.Parallel()
	faults := map[string]string{"simCuptiGiveUp": "CUPTI gave up", "simCuptiGoSilent": "delivers no callbacks"}
	for fault, says := range faults {
		t.Run(fault, func(t *testing.T) {
			w := want{Env: []string{"GPUMEM_DEVICE=sim"}, Status: "SKIP", Says: []string{"could not measure", says}}
			cudatest.Child(t, w, func(t *testing.T) {
				g := cudatest.Open(t)
				gpumemtest.Run(t, func() { g.Call(fault); g.Alloc(1) })
			})
		})
	}
}

func TestContextOlderThanTheTrace(t *testing.T) {
	t.Parallel()
	creators := map[string][]uintptr{"cuDevicePrimaryCtxRetain": {cuda.Out, 0}, "cuCtxCreate_v2": {cuda.Out, 0, 0}}
	for name, args := range creators {
		t.Run(name, func(t *testing.T) {
			cudatest.Child(t, want{Status: "PASS"}, func(t *testing.T) {
				runtime.LockOSThread()
				driver := cudatest.DriverBeforeTracing(t)
				ctx, err := driver.Get(0, name, args...)
				equal(t, "the error", err, nil)
				older, err := driver.Get(ctx, "cuMemAlloc_v2", cuda.Out, 100)
				equal(t, "the error", err, nil)

				passes(t, measure(t, func() {}))
				g := cudatest.OpenBare(t).In(ctx)
				fails(t, measure(t, func() { g.Free(older); g.Alloc(1) }), "leaked 1 B")
			})
		})
	}
}

func TestFirstContextIsANote(t *testing.T) {
	cudatest.Child(t, want{Status: "PASS", Says: []string{"started device 0's primary context"}}, func(t *testing.T) {
		gpumemtest.Check(t)
		cudatest.OpenBare(t).Make("cuDevicePrimaryCtxRetain", 0)
	})
}
