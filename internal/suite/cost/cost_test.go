//go:build linux && cgo

package cost

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestMain(m *testing.M) {
	if os.Getenv(modeVariable) == "" {
		cudatest.Prepare()
	}
	os.Exit(m.Run())
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// BenchmarkCalls has the processes take turns, and reports the median of each one's ratio to the untraced.
func BenchmarkCalls(b *testing.B) {
	if mode := os.Getenv(modeVariable); mode != "" {
		serve(b, mode)
		return
	}
	g := cudatest.OpenBare(b)
	const off = "GPUMEM_CUPTI=off"
	untraced := startWorker(b, "untraced", off)
	watched := map[string]func(string) float64{
		"floor": startWorker(b, "floor", off, "COST_CUPTI="+g.CUPTIPath),
		"go":    startWorker(b, "go", off, "COST_CUPTI="+g.CUPTIPath),
		"run":   startWorker(b, "run"),
		"check": startWorker(b, "check"),

		"headroom": startWorker(b, "headroom"),
	}
	if _, err := exec.LookPath("compute-sanitizer"); err == nil && !g.Simulated && os.Getenv("COST_SANITIZER") != "" {
		watched["sanitizer"] = startWorker(b, "sanitizer", off)
	}
	for _, name := range []string{"alloc", "async", "launch", "copy", "alloc16"} {
		b.Run(name, func(b *testing.B) {
			figures := map[string][]float64{}
			for b.Loop() {
				base := untraced(name)
				figures["untraced-ns"] = append(figures["untraced-ns"], base)
				for mode, worker := range watched {
					figures[mode+"-x"] = append(figures[mode+"-x"], worker(name)/base)
				}
			}
			report(b, figures)
		})
	}
}

func report(b *testing.B, figures map[string][]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, values := range figures {
		b.ReportMetric(median(values), unit)
		if unit == "run-x" || unit == "check-x" {
			slices.Sort(values)
			b.ReportMetric(values[len(values)/4], unit+"-q1")
			b.ReportMetric(values[3*len(values)/4], unit+"-q3")
		}
	}
}

// BenchmarkEmptyRun compares a passing Run with cuMemGetInfo, and with the check that people
// write by hand: a wait and a reading of free memory, before and after.
func BenchmarkEmptyRun(b *testing.B) {
	g := cudatest.Open(b)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	bare, info := g.In(0), g.Driver.Symbol("cuMemGetInfo_v2")
	bare.Call("cuCtxSetCurrent", g.Context)
	read := func() {
		if readFree(info) != 0 {
			b.Error("cuMemGetInfo failed")
		}
	}
	each := func(f func()) float64 {
		const calls = 200
		start := time.Now()
		for range calls {
			f()
		}
		return float64(time.Since(start)) / calls
	}
	figures := map[string][]float64{}
	for b.Loop() {
		base := each(read)
		byHand := each(func() {
			for range 2 {
				bare.Call("cuCtxSynchronize")
				read()
			}
		})
		run := each(func() { gpumemtest.Run(quiet{b}, func() {}) })
		measured := map[string]float64{
			"cuMemGetInfo-ns": base,
			"by-hand-x":       byHand / base,
			"gpumem-x":        run / base,
			"gpumem-ns":       run,
		}
		for unit, value := range measured {
			figures[unit] = append(figures[unit], value)
		}
	}
	report(b, figures)
}

// quiet drops the simulator's note.
type quiet struct{ *testing.B }

func (quiet) Log(...any) {}

// BenchmarkFirstUse times the driver's start and then the first check, each time in a new process.
func BenchmarkFirstUse(b *testing.B) {
	if os.Getenv(modeVariable) != "" {
		timeFirstUse(b)
		return
	}
	if cudatest.OpenBare(b).Simulated {
		b.Skip("the simulator has no start to compare with")
	}
	figures := map[string][]float64{}
	for b.Loop() {
		cmd := cudatest.Command(b.Context(), b, cudatest.Want{
			Env:   []string{modeVariable + "=first"},
			Flags: []string{"-test.bench=^BenchmarkFirstUse$", "-test.benchtime=1x"},
		})
		var driver, added float64
		stderr, err := cmd.StderrPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err == nil {
			_, err = fmt.Fscan(stderr, &driver, &added)
		}
		if err != nil || cmd.Wait() != nil {
			b.Fatal("the other process failed: ", err)
		}
		figures["driver-ms"] = append(figures["driver-ms"], driver)
		figures["added-ms"] = append(figures["added-ms"], added)
	}
	report(b, figures)
}

func timeFirstUse(b *testing.B) {
	start := time.Now()
	if _, err := cudatest.DriverBeforeTracing(b).Get(0, "cuDevicePrimaryCtxRetain", cuda.Out, 0); err != nil {
		b.Fatal(err)
	}
	started := time.Now()
	gpumemtest.Run(b, func() {})
	fmt.Fprintln(os.Stderr, started.Sub(start).Seconds()*1000, time.Since(started).Seconds()*1000)
}
