package verdict

import (
	"cmp"
	"slices"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/stack"
)

// Headroom can stop a leak, which then looks like a cache that has filled. This file tells when it may have.

// doubtStarved is for a check that was refused for want of what its earlier rounds had left.
// A refusal may cut a whole round short, so all that is unproven counts against MaxLeak, wherever it lies.
func (v *Verdict) doubtStarved() {
	if v.Has(Leak) || len(v.Outcome.Room.Starved) == 0 {
		return
	}
	onlyLine := onlyLineOf(v.Outcome.Room.Starved)
	unproven := v.Alive.Where(func(h Holding) bool { return v.isUnproven(h, onlyLine) })
	refused := v.starvedFor(unproven)
	eachRunAsMuch := Bytes(unproven) * int64(max(v.Outcome.Runs, 1))
	if refused != nil && (v.exceedsMaxLeak(unproven) || eachRunAsMuch > v.Max[outcome.Leaks]) {
		v.Doubts = append(v.Doubts, Doubt{
			Doubt: doubt.Of(doubt.Starved), Figures: []outcome.Figure{outcome.Leaks}, Alive: unproven, At: refused,
		})
	}
}

// onlyLineOf returns the line of some starved sites, or "" if they have several.
func onlyLineOf(starved []ledger.Starved) string {
	line := starved[0].Site.Line()
	if slices.ContainsFunc(starved, func(s ledger.Starved) bool { return s.Site.Line() != line }) {
		return ""
	}
	return line
}

// isUnproven reports whether a holding might have grown, had there been room.
// A known library's slabs are left out, since its leaks show as blocks.
func (v *Verdict) isUnproven(h Holding, onlyStarvedLine string) bool {
	isLibrarysBlock := h.Kind == ledger.Block // which a user's pool has taken for its slab
	isUsersSlab := h.Excuse == Slab && (h.Site.Library == nil || isLibrarysBlock)
	switch {
	case isIgnored(&v.Limits, &h.Holding):
		return false
	case isUsersSlab: // a pool may fill whatever card it has: at once, and then it is the one that is refused
		return h.Last > v.Outcome.Room.FirstRoundEnd || h.Site.Line() != onlyStarvedLine
	default:
		return h.Excuse == WarmUp || h.Effect == Leaked
	}
}

// starvedFor returns the site that came closest to fitting of those that starved
// for want of the room that some holdings keep, or nil.
func (v *Verdict) starvedFor(holdings []ledger.Holding) *stack.Site {
	kept := v.roomKept(holdings)
	explained := slices.DeleteFunc(slices.Clone(v.Outcome.Room.Starved), func(s ledger.Starved) bool {
		return kept[s.Device] < s.Short
	})
	if len(explained) == 0 {
		return nil
	}
	return slices.MinFunc(explained, func(a, b ledger.Starved) int {
		return cmp.Or(cmp.Compare(a.Short, b.Short), cmp.Compare(a.Site.Line(), b.Site.Line()))
	}).Site
}

// roomKept returns, for each device that some holdings lie on, how much of it they keep taken.
// A block counts, since its pool cannot give back the slab that it lies in.
func (v *Verdict) roomKept(holdings []ledger.Holding) map[int]int64 {
	kept, slabs, blocks := map[int]int64{}, map[int]int64{}, map[int]int64{}
	for _, h := range holdings {
		if !h.Kind.TakesRoom() && h.Kind != ledger.Block {
			continue
		}
		kept[h.Device] += h.Bytes
		if h.Kind == ledger.Block {
			blocks[h.Device] += h.Bytes
		} else if h.Use == known.Slab {
			slabs[h.Device] += h.Bytes
		}
	}
	for device := range kept {
		stranded := v.Outcome.Room.Stranded[device]
		countedTwice := min(slabs[device], blocks[device]+stranded) // those blocks may lie in those slabs
		kept[device] += stranded - countedTwice
	}
	return kept
}

// MayHaveFilledRoom reports whether code that ran several times may have stopped leaking only for want of room.
// Code that has once been refused, or has asked how much is free, stops at whatever margin it likes.
func (v *Verdict) MayHaveFilledRoom() bool {
	o := v.Outcome
	if !o.Warmed && o.Runs < 2 || v.Has(Leak) {
		return false
	}
	left := v.Alive.Where(func(h Holding) bool { return h.Excuse != Ignored })
	for device, bytes := range v.roomKept(left) {
		if o.Room.Noticed || leftLessThan(o.Headroom, device, bytes) {
			return true
		}
	}
	return false
}

func leftLessThan(room *outcome.Headroom, device int, bytes int64) bool {
	isShrunk := room != nil && 0 <= device && device < len(room.Devices) && room.Shrinks(device)
	return isShrunk && room.Devices[device].LeastLeft < bytes
}
