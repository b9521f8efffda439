package ledger

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestIndexAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var x index
	want := map[blockKey]*entry{}
	for range 20_000 {
		key := blockKey{Layer(random.IntN(500)), uintptr(random.IntN(4))}
		e := x.get(key.layer, key.address)
		if e != want[key] {
			t.Fatalf("%v gives %+v, want %+v", key, e, want[key])
		}
		if e == nil {
			want[key] = &entry{layer: key.layer, id: key.address}
			x.add(want[key])
		} else {
			delete(want, key)
			x.remove(e)
		}
	}
	got := map[blockKey]*entry{}
	for e := range x.all {
		got[blockKey{e.layer, e.id}] = e
		x.remove(e)
	}
	if !maps.Equal(got, want) || len(slices.Collect(x.all)) > 0 {
		t.Errorf("it yielded %d of %d entries, and then had %d", len(got), len(want), x.count)
	}
}
