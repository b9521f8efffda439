// Package trees is a suite that a seed makes up, for the command's property test. It has no check of its own.
package trees

import (
	"flag"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/gpumem/gpumem/cudaglue"
	"github.com/gpumem/gpumem/internal/suite/trees"
)

var seed = flag.Uint64("seed", 0, "an even one gives a suite that leaks nothing")

var (
	gpu     = sync.OnceValue(func() *cudaglue.Context { return must(cudaglue.Open(0)) })
	workers = trees.NewWorkers(func(func()) {})

	mu    sync.Mutex
	calls = map[uint64]int{}
	held  = map[uint64][]cudaglue.Ptr{}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type (
	steps struct{}
	place = trees.Place[struct{}]
)

func (steps) Check(*place)     {}
func (s steps) Block(p *place) { s.Work(p) }

// Work does the same each time that its test runs.
func (steps) Work(p *place) {
	id, kind, period := p.Rand.Uint64(), p.Rand.IntN(12), 1+p.Rand.IntN(7)
	leaks := kind == 0 && *seed%2 == 1
	if leaks {
		top, _, _ := strings.Cut(p.T.Name(), "/")
		fmt.Printf("\n%s leaks\n", top)
	}
	p.Do(func() {
		mu.Lock()
		defer mu.Unlock()
		calls[id]++
		if kind == 1 { // a cache that all tests share
			id = 0
		}
		if kind <= 2 && len(held[id]) > 0 {
			return
		}
		address := must(gpu().Alloc(64))
		switch {
		case leaks && (calls[id]-1)%period == 0:
		case kind == 1, kind == 2:
			held[id] = []cudaglue.Ptr{address}
		case kind == 3: // a ring, of up to three
			held[id] = append(held[id], address)
			if len(held[id]) > 1+period%3 {
				_ = gpu().Free(held[id][0])
				held[id] = held[id][1:]
			}
		case kind == 4:
			runtime.SetFinalizer(new(*int), func(**int) { _ = gpu().Free(address) })
		default:
			_ = gpu().Free(address)
		}
	})
}

func grow(t *testing.T, n uint64) {
	gpu()
	trees.Grow[struct{}](t, *seed<<8|n, 1, workers, steps{})
	switch (*seed + n) % 23 {
	case 0:
		t.Skip("by itself")
	case 1:
		t.Error("by itself")
	}
}

func TestA(t *testing.T) { grow(t, 0) }
func TestB(t *testing.T) { grow(t, 1) }
func TestC(t *testing.T) { grow(t, 2) }
func TestD(t *testing.T) { grow(t, 3) }
func TestE(t *testing.T) { grow(t, 4) }
