package ledger

import "testing"

func TestSlabThatHasLeftTheWindowCancelsNoOtherAllocation(t *testing.T) {
	const others = maxWindow + 1
	l, c := New(), &Call{Who: whoIs(0), Site: otherSites}
	s, layer := l.Open(c.Who, Config{}), l.NewLayer()
	l.Alloc(c, Plain, 1<<40, 100)
	c.Site = site
	for i := range uintptr(others) {
		l.Alloc(c, Plain, 1+i, 1)
	}
	l.HandOut(c, layer, 1<<40, 1)
	if u := l.Close(s, true); !u.SlabCounted || u.Total.Allocated.Count != 1+others+1 {
		t.Errorf("it counts %d allocations, and knows that one is a slab: %t", u.Total.Allocated.Count, u.SlabCounted)
	}
}
