//go:build linux && cgo

package cost

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// CUPTI takes one subscriber, so each way of watching the driver has a process of its own.

const modeVariable, answer = "COST_MODE", "took "

// startWorker returns a function that has another process time some work, in ns a call.
func startWorker(b *testing.B, mode string, env ...string) func(work string) float64 {
	binary, err := os.Executable()
	if err != nil {
		b.Fatal(err)
	}
	args := []string{binary, "-test.run=^$", "-test.bench=^BenchmarkCalls$", "-test.benchtime=1x"}
	if mode == "sanitizer" {
		args = append([]string{"compute-sanitizer", "--leak-check", "full"}, args...)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.Stderr = slices.Concat(os.Environ(), []string{modeVariable + "=" + mode}, env), os.Stderr
	orders, err := cmd.StdinPipe()
	if err != nil {
		b.Fatal(err)
	}
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		_ = orders.Close()
		rest, _ := io.ReadAll(stdout)
		if err := cmd.Wait(); err != nil {
			b.Errorf("the %s process: %v\n%s", mode, err, rest)
		}
	})
	lines := bufio.NewScanner(stdout)
	return func(work string) (ns float64) {
		_, _ = fmt.Fprintln(orders, work) // if it is gone, no answer comes
		for lines.Scan() {
			if _, figure, ok := strings.Cut(lines.Text(), answer); ok {
				_, _ = fmt.Sscan(figure, &ns)
				return ns
			}
		}
		b.Errorf("the %s process ended early", mode)
		return 0
	}
}

// serve is the other process.
func serve(b *testing.B, mode string) {
	g := cudatest.Open(b)
	if mode == "floor" || mode == "go" {
		subscribe(b, g, emptyCallback(mode == "go"))
	}
	if path := os.Getenv("COST_PROFILE"); path != "" && mode == "run" {
		defer startProfile(b, path)()
	}
	works := newWorks(b, g)
	for name := ""; ; {
		if _, err := fmt.Scan(&name); err != nil {
			return
		}
		var ns float64
		timed := func() { works[name].time(g); ns = works[name].time(g) } // the first warms up
		switch mode {
		case "run":
			gpumemtest.Run(b, timed)
		case "headroom":
			gpumemtest.Run(b, timed, gpumemtest.Headroom(gpumemtest.GiB))
		case "check":
			test := &cleanups{B: b}
			gpumemtest.Check(test)
			timed()
			test.last()
		default:
			timed()
		}
		fmt.Println(answer, ns)
	}
}

// cleanups lets a Check end before its benchmark does.
type cleanups struct {
	*testing.B
	last func()
}

func (c *cleanups) Cleanup(f func()) { c.last = f }

func startProfile(b *testing.B, path string) (stop func()) {
	file, err := os.Create(path)
	if err == nil {
		err = pprof.StartCPUProfile(file)
	}
	if err != nil {
		b.Fatal(err)
	}
	return pprof.StopCPUProfile
}

func subscribe(b *testing.B, g *cudatest.GPU, callback uintptr) {
	library, err := g.Driver.Library, error(nil)
	if !g.Simulated {
		library, err = cuda.Open(os.Getenv("COST_CUPTI"))
	}
	if err != nil {
		b.Fatal(err)
	}
	cupti := cuda.CUPTI{Library: library}
	subscriber, err := cupti.Call("cuptiSubscribe", cuda.Out, callback, 0)
	timed := []string{
		"cuMemAlloc_v2", "cuMemFree_v2", "cuMemAllocAsync", "cuMemFreeAsync", "cuLaunchKernel", "cuMemcpyDtoDAsync_v2",
	}
	for id := uintptr(1); id < 2048 && err == nil; id++ {
		name, _ := cupti.Call("cuptiGetCallbackName", cuda.DomainDriver, id, cuda.Out)
		if slices.Contains(timed, cuda.GoString(name)) {
			_, err = cupti.Call("cuptiEnableCallback", 1, subscriber, cuda.DomainDriver, id)
		}
	}
	if err != nil {
		b.Fatal(err)
	}
}

type work struct {
	goroutines, calls int
	once              func()
}

func newWorks(b *testing.B, g *cudatest.GPU) map[string]work {
	g.Buffer(1) // or each free would give a whole page back to the system
	stream, kernel, keepAll := g.Stream(), g.Kernel(cudatest.Kernels, "nothing"), ^uint64(0)
	g.Call("cuMemPoolSetAttribute", g.Make("cuDeviceGetDefaultMemPool", 0), cuda.PoolKeep, cudatest.Ref(g, &keepAll))
	pair := func(allocName, freeName string) func() {
		alloc, free := g.Driver.Symbol(allocName), g.Driver.Symbol(freeName)
		return func() {
			if address := allocate(alloc, 4096, stream); address == 0 || release(free, address, stream) != 0 {
				b.Errorf("%s or %s failed", allocName, freeName)
			}
		}
	}
	start := g.Driver.Symbol("cuLaunchKernel")
	buffer, move := g.Buffer(16), g.Driver.Symbol("cuMemcpyDtoDAsync_v2")
	return map[string]work{
		"copy": {1, 500, func() {
			if copyWithin(move, buffer, stream) != 0 {
				b.Error("the copy failed")
			}
		}},
		"alloc":   {1, 2000, pair("cuMemAlloc_v2", "cuMemFree_v2")},
		"alloc16": {16, 500, pair("cuMemAlloc_v2", "cuMemFree_v2")},
		"async":   {1, 4000, pair("cuMemAllocAsync", "cuMemFreeAsync")},
		"launch": {1, 500, func() { // fewer than the driver's queue holds
			if launch(start, kernel, stream) != 0 {
				b.Error("cuLaunchKernel failed")
			}
		}},
	}
}

func (w work) time(g *cudatest.GPU) (ns float64) {
	const depth = 8 // frames between the goroutine's start and the call, as in a test of a small library
	var ready, done sync.WaitGroup
	gate := make(chan struct{})
	ready.Add(w.goroutines)
	for range w.goroutines {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			_, _ = g.Driver.Get(0, "cuCtxSetCurrent", g.Context) // a failure shows in the calls
			ready.Done()
			<-gate
			w.repeat(depth)
		})
	}
	ready.Wait()
	start := time.Now()
	close(gate)
	done.Wait()
	ns = float64(time.Since(start)) / float64(w.goroutines*w.calls)
	g.Call("cuCtxSynchronize")
	return ns
}

func (w work) repeat(depth int) {
	if depth > 0 {
		w.repeat(depth - 1)
		return
	}
	for range w.calls {
		w.once()
	}
}
