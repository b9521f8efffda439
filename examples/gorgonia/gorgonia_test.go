//go:build cuda

// Package gorgonia shows checks on code that uses gorgonia.org/cu. Run it with -tags cuda.
package gorgonia

import (
	"strings"
	"testing"

	"gorgonia.org/cu"

	"github.com/gpumem/gpumem/cudaglue/gorgonia"
	"github.com/gpumem/gpumem/gpumemtest"
)

func TestLeakThroughAWorkerNamesThisFile(t *testing.T) {
	ctx := gorgonia.Wrap(cu.NewContext(0, cu.SchedAuto))

	r, err := gpumemtest.Measure(func() {
		if _, err := ctx.MemAlloc(1024); err != nil {
			t.Fatal(err)
		}
	})
	if err != nil || !strings.Contains(r.Failure, "gorgonia_test.go") {
		t.Fatalf("want a leak in this file, got %q and %v", r.Failure, err)
	}
	t.Log(r.Err())
}

func TestQueuedFreeIsNoLeak(t *testing.T) {
	batched := cu.NewBatchedContext(cu.NewManuallyManagedContext(0, cu.SchedAuto), 0)
	go func() { _ = batched.Run(nil) }()
	gpumemtest.Check(t, gpumemtest.ReclaimWith(gorgonia.Flush(batched)))

	p, err := batched.MemAlloc(1024)
	if err != nil {
		t.Fatal(err)
	}
	batched.MemFree(p)
}
