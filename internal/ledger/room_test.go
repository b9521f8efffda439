package ledger

import (
	"testing"

	"github.com/gpumem/gpumem/internal/doubt"
)

func TestSmallerCardNeverHasMoreFreeThanItsTotal(t *testing.T) {
	s, own := newScene(Config{}), callBy(whoIs(0))
	s.Shrink(s.scope, 8, []DeviceRoom{{ReallyFree: 100}}) // no counter said what the process held
	s.MakeRoom(own, Freed{Kind: Plain, Size: 16})
	if free, total := s.SmallerCard(own, 100, 200); free != 24 || total != 24 {
		t.Errorf("%d of %d are free; want 24 of 24", free, total)
	}
}

func TestDoubtReachesTheRoomsThatACallMayBeFor(t *testing.T) {
	for name, c := range map[string]struct {
		call *Call
		want bool
	}{
		"its own call":           {callBy(whoIs(0)), true},
		"another test's call":    {callBy(whoIs(1)), false},
		"a call that nobody saw": {nil, true},
	} {
		s := newScene(Config{})
		room := s.Shrink(s.scope, 8, []DeviceRoom{{ReallyFree: 100}})
		s.DoubtRooms(c.call, doubt.Unanswered)
		if got := room.Doubt != nil; got != c.want {
			t.Errorf("%s: in doubt is %v; want %v", name, got, c.want)
		}
	}
}
