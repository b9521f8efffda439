package probe

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/render"
)

func TestCompare(t *testing.T) {
	user := &ledger.Kernel{Name: "user", Heap: ledger.UsesHeap}
	plain := &ledger.Kernel{Name: "plain"}
	old := &ledger.Kernel{Name: "old", Heap: ledger.UnknownHeap}
	own := func(kernels ...*ledger.Kernel) *outcome.Launches {
		return &outcome.Launches{Count: len(kernels), Distinct: kernels}
	}
	besideOld := &outcome.Launches{Count: 1, Foreign: true, ForeignHeap: ledger.UnknownHeap}
	room := func(bytes int64) HeapReading { return HeapReading{Size: 1000, Room: bytes} }
	for _, c := range []struct {
		before, after HeapReading
		launches      *outcome.Launches
		says          string
	}{
		{room(900), room(900), own(user), "leaked 0 by [] <nil>"},
		{room(900), room(836), own(plain, user, old), "leaked 64 by [user old] <nil>"},
		{room(900), room(836), own(plain), "leaked 64 by [plain] <nil>"},
		{room(900), room(900), &outcome.Launches{Foreign: true}, "leaked 0 by [] <nil>"},
		{room(900), room(836), &outcome.Launches{Foreign: true}, "another test"},
		{room(900), room(900), besideOld, "another test"},
		{room(0), room(0), own(user), "full before the block"},
		{room(836), room(900), own(user), "more room than before"},
		{room(900), HeapReading{Size: 2000, Room: 900}, own(user), "size changed"},
	} {
		change, err := CompareHeap(c.before, c.after, c.launches)
		got := fmt.Sprintf("leaked %d by %v %v", change.Leaked, change.Suspects, cmp.Or(render.Doubt(err), "<nil>"))
		if !strings.Contains(got, c.says) {
			t.Errorf("got %q, want %q", got, c.says)
		}
	}
}

func TestPitchIsTheLeastGapThatFitsTheHeap(t *testing.T) {
	for _, c := range []struct {
		addresses []uint64
		want      uint64
	}{
		{[]uint64{1500, 0, 1000, 1160, 0}, 160},
		{[]uint64{1000, 1900}, 250},
		{[]uint64{0, 1000, 0}, 100},
	} {
		if got := pitch(c.addresses, 100, 4, 1000); got != c.want {
			t.Errorf("the pitch of %v is %d, want %d", c.addresses, got, c.want)
		}
	}
}
