package verdict

import (
	"slices"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
)

// Headroom can stop a leak, which then looks like a cache that has filled. This file tells when it may have.

// doubtStarved is for runs that were refused for want of what earlier calls had left.
// A refusal may cut the whole block short, so all that is unproven counts against MaxLeak, wherever it lies.
func (v *Verdict) doubtStarved() {
	if v.Has(Leak) {
		return
	}
	for _, starved := range v.Outcome.Room.Starved {
		unproven := v.Alive.Where(func(h Holding) bool { return v.isUnproven(h, starved) })
		isTheCause := len(unproven) > 0 && v.roomKept(unproven, starved.Device) >= starved.Short
		if isTheCause && v.exceedsMaxLeak(slices.Concat(v.Leaks, unproven)) {
			v.Doubts = append(v.Doubts, Doubt{
				Doubt: doubt.Of(doubt.Starved), Figures: []outcome.Figure{outcome.Leaks}, Alive: unproven, At: starved.Site,
			})
			return
		}
	}
}

// isUnproven reports whether a holding's excuse needs the runs that starved: it is the warm-up's, or a slab of
// a user's pool. A known library's pool does fill whatever card it has, and its leaks show as blocks.
// So may a user's, if it took its slabs in the first call and is itself what is refused.
func (v *Verdict) isUnproven(h Holding, starved ledger.Starved) bool {
	if h.Excuse != Slab || h.Site.Library != nil {
		return h.Excuse == WarmUp
	}
	filledAtOnce := h.Last <= v.Outcome.Room.FirstCallEnd && h.Site.Line() == starved.Site.Line()
	return !filledAtOnce
}

// roomKept returns how much of a device some holdings keep taken.
// A block counts, since its pool cannot give back the slab that it lies in.
func (v *Verdict) roomKept(holdings []ledger.Holding, device int) int64 {
	var plain, slabs, blocks int64
	for _, h := range holdings {
		switch {
		case h.Device != device || !keepsRoom(h.Kind):
		case h.Kind == ledger.Block:
			blocks += h.Bytes
		case h.Use == known.Slab:
			slabs += h.Bytes
		default:
			plain += h.Bytes
		}
	}
	return plain + max(slabs, blocks+v.Outcome.Room.Stranded[device]) // those blocks may lie in those slabs
}

func keepsRoom(kind ledger.Kind) bool { return kind.TakesRoom() || kind == ledger.Block }

// MayHaveFilledRoom reports whether a block that ran several times may have stopped leaking only for want of room.
// One that asks how much is free stops without a refusal, and at whatever margin it likes.
func (v *Verdict) MayHaveFilledRoom() bool {
	o := v.Outcome
	if !o.Warmed && o.Runs < 2 {
		return false
	}
	return slices.ContainsFunc(v.Alive, func(h Holding) bool {
		return h.Effect == Kept && keepsRoom(h.Kind) && (o.Room.AskedSize || v.keepsMoreThanWasLeft(h.Device))
	})
}

func (v *Verdict) keepsMoreThanWasLeft(device int) bool {
	room := v.Outcome.Headroom
	if room == nil || device < 0 || device >= len(room.Devices) || !room.Shrinks(device) {
		return false
	}
	return v.roomKept(v.Alive.WithEffect(Kept), device) > room.Devices[device].LeastLeft
}
