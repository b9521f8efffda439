package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/stack"
)

// headroom notes what happened on a smaller card.
func (n *noteList) headroom() {
	h := n.outcome.Headroom
	if h == nil {
		return
	}
	for _, r := range withoutRetries(h.Refusals) {
		n.addf("%s refused %s: %s%s", headroomOption(r.By), refused(r), request(r), holders(r.Holders))
	}
	if h.Unlisted > 0 {
		n.addf("and %s before the last of those", Count(h.Unlisted, "more refusal"))
	}
	anyUsed := slices.ContainsFunc(h.Devices, func(d ledger.DeviceRoom) bool { return d.Used })
	for device, d := range h.Devices {
		if d.Used || !anyUsed && device == 0 {
			n.roomOn(device, h)
		}
	}
	if h.RiseDoubt != nil && h.MostHeld > 0 {
		n.addf("whether what the driver keeps out of sight would have fitted too is not known: %s", Doubt(h.RiseDoubt))
	}
	if h.LeftOut > 0 {
		n.addf("%s from goroutines or threads that this check leaves out saw the real card", Count(h.LeftOut, "call"))
	}
	if h.Doubt == nil && h.WasBypassed(n.outcome.Peak) {
		n.addf("the block held %s at its peak, and Headroom counted only %s: managed and imported memory are free, "+
			"and so are blocks of a pool's older slabs; make the pool inside the check, or empty it with ReclaimWith",
			Bytes(n.outcome.Peak), Bytes(h.MostHeld))
	}
}

// filledRoom is also for a check inside another's Headroom.
func (n *noteList) filledRoom() {
	if n.verdict.MayHaveFilledRoom() && !n.verdict.HasDoubt(doubt.Starved) {
		n.add("what is still alive may have left too little room for more, so the runs cannot show that it has " +
			"stopped growing; a check without Headroom would")
	}
}

// withoutRetries merges neighbours that differ only inside a library, as when its pool tries again.
func withoutRetries(refusals []ledger.Refusal) (merged []ledger.Refusal) {
	isSame := func(a, b ledger.Refusal) bool {
		return a.Size == b.Size && a.Left == b.Left && a.Device == b.Device && request(a) == request(b)
	}
	for _, r := range refusals {
		last := len(merged) - 1
		if last >= 0 && isSame(merged[last], r) {
			merged[last].Times += r.Times
		} else {
			merged = append(merged, r)
		}
	}
	return merged
}

func request(r ledger.Refusal) string { return r.Site.API + " at " + whereFrom(r.Site) }

// roomOn notes how one device fared.
func (n *noteList) roomOn(device int, h *outcome.Headroom) {
	d, option := h.Devices[device], headroomOption(h.Room)
	if !h.Shrinks(device) {
		n.addf("%s changed nothing on device %d, which really had only %s free", option, device, About(d.ReallyFree))
		return
	}
	refusedHere := slices.ContainsFunc(h.Refusals, func(r ledger.Refusal) bool { return r.Device == device })
	if !refusedHere && h.Unlisted == 0 && h.Doubt == nil {
		n.addf("%s refused nothing on device %d, and %s was left at the tightest", option, device, Bytes(d.LeastLeft))
	}
	if rise := h.Rises[device]; rise > h.Headroom && h.RiseDoubt == nil && h.Doubt == nil {
		n.addf("with rounding, contexts, code and the driver's pools, this process's memory on device %d "+
			"really rose by %s: a real card with %s free would not have held it",
			device, Bytes(rise), Bytes(h.Headroom))
	}
}

func headroomOption(r *ledger.Room) string { return "Headroom(" + Bytes(r.Headroom) + ")" }

// refused is as in "48 MiB on device 0, with 16 MiB left".
func refused(r ledger.Refusal) string {
	var times string
	if r.Times > 1 {
		times = fmt.Sprintf(" %d times", r.Times)
	}
	return fmt.Sprintf("%s%s%s on device %d, with %s left",
		Bytes(r.Size), purposeOf(r.Site), times, r.Device, Bytes(r.Left))
}

// purposeOf is as in " for weights", or "" unless a library's stack tells.
func purposeOf(site *stack.Site) string {
	switch {
	case site.Uses.Device == known.Slab:
		return " for " + site.Library.Name + "'s pool"
	case site.Purpose().Name != "":
		return " for " + site.Purpose().Name
	}
	return ""
}

// holders is the lines beneath a refusal that say what held the memory, the largest first.
func holders(shares []ledger.Share) (lines string) {
	const shown, lead = 4, "\n    the block held "
	if len(shares) == 0 {
		return lead + "nothing there"
	}
	byPlace := map[string]int64{}
	for _, s := range shares {
		byPlace[purposeOf(s.Site)+" from "+whereFrom(s.Site)] += s.Bytes
	}
	places := slices.SortedFunc(maps.Keys(byPlace), func(a, b string) int {
		return cmp.Or(cmp.Compare(byPlace[b], byPlace[a]), cmp.Compare(a, b))
	})
	rest := ledger.Sum(shares)
	for _, place := range places[:min(len(places), shown)] {
		lines += lead + Bytes(byPlace[place]) + place
		rest -= byPlace[place]
	}
	if len(places) > shown {
		lines += lead + Bytes(rest) + " from " + Count(len(places)-shown, "other line")
	}
	return lines
}

// HeadroomWithoutVerdict is the notes and the doubt on a smaller card, for a test that has failed or ended by itself.
func HeadroomWithoutVerdict(o *outcome.Outcome) []string {
	n := &noteList{outcome: o}
	n.headroom()
	if why := o.Headroom.Doubt; why != nil {
		n.add("Headroom may not have held: " + Doubt(why))
	}
	return n.texts
}

// WithoutHeadroom explains why a check with that option cannot begin. testsRunAnyway is for CheckMain.
func WithoutHeadroom(err error, testsRunAnyway bool) error {
	if testsRunAnyway {
		return fmt.Errorf("%w; so the tests ran unchecked, on the real card and without Headroom", err)
	}
	return fmt.Errorf("%w; so the block, which has Headroom, did not run", err)
}
