package pool

import (
	"testing"

	"github.com/gpumem/gpumem/cudaglue"
	"github.com/gpumem/gpumem/gpumemtest"
)

func newPool(t *testing.T) *Pool {
	return &Pool{Context: cudaglue.ForTest(t), Observer: gpumemtest.NewPool("blocks")}
}

func get(t *testing.T, p *Pool) cudaglue.Ptr {
	block, err := p.Get()
	if err != nil {
		t.Fatal(err)
	}
	return block
}

func TestCachedBlockIsNoLeak(t *testing.T) {
	gpumemtest.Check(t, gpumemtest.MaxPeak(blockSize))
	p := newPool(t)

	p.Put(get(t, p))
}

func TestBlockThatNeverCameBackIsALeak(t *testing.T) {
	p := newPool(t)
	p.Put(get(t, p)) // so that no call reaches the driver below

	r, err := gpumemtest.Measure(func() { get(t, p) })
	if err != nil || r.Leaked != blockSize {
		t.Fatalf("leaked %v; the error is %v", r.Leaked, err)
	}
	t.Log(r.Err())
}
