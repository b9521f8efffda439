package pool

import (
	"testing"

	"github.com/gpumem/gpumem/cudaglue"
	"github.com/gpumem/gpumem/gpumemtest"
)

func get(t *testing.T, p *Pool) cudaglue.Ptr {
	block, err := p.Get()
	if err != nil {
		t.Fatal(err)
	}
	return block
}

func TestCachedBlockIsNoLeak(t *testing.T) {
	p := &Pool{ctx: cudaglue.ForTest(t)}
	trim := func() {
		if err := p.Trim(); err != nil {
			t.Error(err)
		}
	}
	gpumemtest.Check(t, gpumemtest.ReclaimWith(trim), gpumemtest.Counter("blocks in use", p.InUse))

	p.Put(get(t, p))
}

func TestCounterFindsALeakInsideThePool(t *testing.T) {
	p := &Pool{ctx: cudaglue.ForTest(t)}
	first, second := get(t, p), get(t, p)
	p.Put(first)
	p.Put(second)
	forgetful := func() { get(t, p) }

	gpumemtest.Run(t, forgetful) // passes: no call reaches the driver

	r, err := gpumemtest.Measure(forgetful, gpumemtest.Counter("blocks in use", p.InUse))
	if err != nil || r.Err() == nil {
		t.Fatal("want a broken limit; the error is ", err)
	}
	t.Log(r.Err())
}
