//go:build linux && cgo

package gpumemtest_test

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func startNative(t *testing.T, g *cudatest.GPU, library *cuda.Library) func(name string, args ...uintptr) {
	call := caller(t, library)
	symbol := g.Driver.Symbol
	call("native_start", symbol("cuCtxSetCurrent"), symbol("cuMemAlloc_v2"), symbol("cuMemFree_v2"), g.Context)
	return call
}

func TestNativeFramesHaveTheirLines(t *testing.T) {
	g := cudatest.Open(t)
	source, hint := cudatest.Must(filepath.Abs("testdata/native.c")), "build it with -g"
	for flags, says := range map[string][]string{
		"-g -O0": {"native_work ", source + ":17", "work_and_end", source + ":20"},
		"-g -O2 -fno-semantic-interposition -finline-limit=1000": {"native_work ", source + ":17", "work_and_end"},
		"-O0":    {"native_work ", "work_and_end", "libnative.so", hint},
		"-O0 -s": {"native_work ", "libnative.so", hint},
	} {
		args := append(strings.Fields(flags), "-fPIC", "testdata/native.c", "-lpthread")
		call := startNative(t, g, cudatest.Build(t, "libnative.so", "cc", args...))
		r := measure(t, func() { call("native_work_on_threads", 2, 0) })
		fails(t, r, says...)
		equal(t, "the hints with "+flags, strings.Count(r.Failure, hint) == 1, slices.Contains(says, hint))
	}
}

func TestFramesDoNotOutliveTheirLibrary(t *testing.T) {
	g, libc := cudatest.Open(t), cudatest.Must(cuda.Open("libdl.so.2"))
	for i, name := range []string{"libone.so", "libtwo.so", "libone.so"} {
		path := cudatest.Compile(t, name, "cc", "-fPIC", "testdata/native.c", "-lpthread")
		library := cudatest.Must(cuda.Open(path))
		call := startNative(t, g, library)
		r := measure(t, func() {
			for _, tidy := range []uintptr{1, 1, 1, 0} { // by the last, the stack is a familiar one
				call("native_work", 5, tidy)
			}
			libc.Invoke("dlclose", library.Handle)
		}, gpumemtest.IgnoreLeak("libone.so"))
		equal(t, "what "+name+" leaked", r.Leaked, gpumemtest.Bytes(i%2*5))
		if i == 1 {
			fails(t, r, "native_work", "libtwo.so")
		}
	}
}

func TestNativeStacksOfOneDepthAreToldApart(t *testing.T) {
	g := cudatest.Open(t)
	call := startNative(t, g, cudatest.Build(t, "libnative.so", "cc", "-O0", "-fPIC", "testdata/native.c", "-lpthread"))
	r := measure(t, func() {
		for _, side := range strings.Fields("left left left right left right right right left") {
			call("native_"+side, 1)
		}
	}, gpumemtest.IgnoreLeak("native_left"))
	fails(t, r, "leaked 4 B in 4 allocations", "native_right")
}

func TestOldReturnAddressesInMemoryFromAllocaAreNoFrames(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("only there are frame pointers compared")
	}
	g := cudatest.Open(t)
	call := startNative(t, g, cudatest.Build(t, "libnative.so", "cc", "-O0", "-fPIC", "testdata/native.c", "-lpthread"))
	r := measure(t, func() {
		for _, second := range []uintptr{0, 1, 0, 0, 1, 1, 0, 1} { // both ways are equally deep
			call("native_padded", 1024-1008*second, 16+1008*second, second)
		}
	}, gpumemtest.IgnoreLeak("native_first_way"))
	fails(t, r, "leaked 4 B in 4 allocations")
}

func TestOtherModulesAreFoldedUnlessAskedFor(t *testing.T) {
	g := cudatest.Open(t)
	block := func() {
		_ = slices.SortedFunc(slices.Values([]int{2, 1}), func(int, int) int { g.Alloc(1); return 0 })
	}
	folded := measure(t, block).Failure
	cudatest.Contains(t, folded, "slices.SortedFunc[...]", "/src/slices/iter.go:", " frames_test.go:")
	t.Setenv("GPUMEM_STACK", "full")
	const inner = "slices.insertionSortCmpFunc"
	cudatest.Contains(t, measure(t, block).Failure, inner)
	if strings.Contains(folded, inner) {
		t.Error(folded)
	}
	t.Setenv("GPUMEM_STACK", "all")
	_, err := gpumemtest.Measure(block)
	cudatest.Contains(t, err.Error(), "set it to full")
}

func TestCodeInTheTestBinaryHasItsLines(t *testing.T) {
	cudatest.OnlySimulated(t)
	t.Parallel()
	m := cudatest.NewModule(t, map[string]string{
		"glue/glue.go": `package glue
// #include <stdint.h>
// int cuMemAlloc_v2(uintptr_t *, uintptr_t);
// __attribute__((noinline)) int grow(void *unused) { uintptr_t p; return cuMemAlloc_v2(&p, 8) + 1; }
// #cgo LDFLAGS: -lcuda
import "C"
import "unsafe"
func Grow() { C.grow(unsafe.Pointer(new(*int))) }`,
		"model_test.go": `package model
import ("testing"; "example.com/model/glue"; "github.com/gpumem/gpumem/cudaglue"; "github.com/gpumem/gpumem/gpumemtest")
func TestIt(t *testing.T) { gpumemtest.Check(t, gpumemtest.Grace(0)); cudaglue.ForTest(t).Do(func() error { glue.Grow(); return nil }) }`,
	})
	env := cudatest.SharedSimulator(t)
	output, _ := m.Run(env, "go", "test", "-ldflags=-s=false -w=false", ".")
	inC := filepath.Join(m.Dir, "glue/glue.go:4")
	inGo := filepath.Join(m.Dir, "glue/glue.go:8")
	cudatest.Contains(t, output, " grow ", inC, inGo, " model_test.go:3")
	equal(t, "the frames of Grow", strings.Count(output, "glue.Grow"), 1)
	output, _ = m.Run(env, "go", "test", "-ldflags=-s", ".")
	cudatest.Contains(t, output, "-ldflags='-s=false -w=false'")
}

func TestChecksKeepTheirCallersThread(t *testing.T) {
	g := cudatest.Open(t)
	stop := make(chan struct{})
	defer close(stop)
	for range 4 {
		go func() { // so that a goroutine which sleeps is likely to wake elsewhere
			for {
				select {
				case <-stop:
					return
				default:
					_, _ = os.Stat("/")
					runtime.Gosched()
				}
			}
		}()
	}
	threads := map[int]bool{}
	note := func() { time.Sleep(100 * time.Microsecond); threads[syscall.Gettid()] = true }
	block := func() { note(); g.Alloc(1); note() }
	measure(t, block, gpumemtest.Warmup(10), gpumemtest.Runs(10), gpumemtest.ReclaimWith(note))
	equal(t, "the number of threads", len(threads), 1)
	clear(threads)
	gpumemtest.Check(t, gpumemtest.Counter("c", func() int64 {
		if t.Context().Err() == nil {
			note()
		}
		return 0
	}))
	equal(t, "the number of threads in Check", len(threads), 1)
}
