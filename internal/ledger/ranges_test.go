package ledger

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestRangesFindWhatASearchOfAllWould(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	somewhere := func() (start, end uintptr) {
		start = uintptr(random.IntN(100_000))
		return start, start + 1 + uintptr(random.IntN(1<<random.IntN(12)))
	}
	r := ranges{built: true}
	var live []span
	for seq := uint64(1); seq <= 5000; seq++ {
		start, end := somewhere()
		live = append(live, span{start, end, &entry{seq: seq}, seq})
		r.add(live[len(live)-1])
		switch at := random.IntN(len(live)); random.IntN(6) {
		case 0:
			live[at].entry.offDevice = true
			live = slices.Delete(live, at, at+1)
		case 1:
			r.remove(live[at])
			live = slices.Delete(live, at, at+1)
		}

		var got, want []uint64
		start, end = somewhere()
		r.overlapping(start, end, func(e *entry) { got = append(got, e.seq) })
		slices.Sort(got)
		for _, s := range live {
			if s.start < end && start < s.end {
				want = append(want, s.seq)
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("from %d to %d it finds %v, want %v", start, end, got, want)
		}
		if len(r.tierEnds) > bits.Len64(seq) {
			t.Fatalf("%d spans lie in %d tiers", seq, len(r.tierEnds))
		}
	}
}

func TestRangesDropWhatIsFreedAndAllocateNothing(t *testing.T) {
	r := ranges{built: true}
	entries, seq := make([]entry, 500), uint64(0)
	replaceAll := func() {
		for i := range entries {
			seq++
			entries[i].seq = seq
			r.add(span{uintptr(i), uintptr(i + 1), &entries[i], seq})
		}
	}
	for range 100 {
		replaceAll()
	}
	if allocs := testing.AllocsPerRun(100, replaceAll); allocs > 0 || len(r.spans) > 4*len(entries) {
		t.Errorf("a round takes %v allocations, and leaves %d spans", allocs, len(r.spans))
	}
}

func TestRangesDropTheFreedSpansThatSearchesKeepMeeting(t *testing.T) {
	r := ranges{built: true}
	entries := make([]entry, 1000)
	for i := range entries {
		entries[i].seq = 1
		r.add(span{uintptr(i), uintptr(i + 1), &entries[i], 1})
	}
	clear(entries[1:])
	found := 0
	for range 3 {
		r.overlapping(0, 1000, func(*entry) { found++ })
	}
	if found != 3 || len(r.spans) != 1 {
		t.Errorf("three searches found %d entries, and left %d spans", found, len(r.spans))
	}
}

func TestMemoryThatIsMappedElsewhereLeavesItsOldPlace(t *testing.T) {
	l := New()
	l.Alloc(&Call{Who: whoIs(0), Site: site}, Virtual, 1, 100)
	for _, address := range []uintptr{1000, 2000, 1000} {
		l.Place(Virtual, 1, address, 100)
		_, isHere := l.MemoryAt(address)
		_, isThere := l.MemoryAt(3000 - address)
		if !isHere || isThere {
			t.Errorf("mapped at %d, it is found there: %t, and at the other place: %t", address, isHere, isThere)
		}
	}
}
