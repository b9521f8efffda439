//go:build cgo && linux

package cpppool

import (
	"testing"

	"github.com/gpumem/gpumem/cudaglue"
	"github.com/gpumem/gpumem/gpumemtest"
)

func TestArena(t *testing.T) {
	pool := gpumemtest.NewPool("arena")
	OnAlloc, OnFree = pool.Alloc, pool.Free

	gpumemtest.Run(t, func() {
		slab, err := cudaglue.ForTest(t).Alloc(gpumemtest.MiB)
		if err != nil {
			t.Fatal(err)
		}
		AddSlab(uintptr(slab), gpumemtest.MiB)
		Put(Get())
	}, gpumemtest.MaxPeak(4*gpumemtest.KiB))

	r, err := gpumemtest.Measure(func() { Get() })
	if err != nil || r.Leaked != 4*gpumemtest.KiB {
		t.Fatalf("leaked %v; the error is %v", r.Leaked, err)
	}
	t.Log(r.Err())
}
