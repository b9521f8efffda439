package ledger

import (
	"slices"

	"github.com/gpumem/gpumem/internal/stack"
)

// This file records what a Room has refused.

// Refusal is an allocation that did not fit.
type Refusal struct {
	Site   *stack.Site
	Size   int64
	Device int
	Times  int // how often the same was refused; the rest is of the last time

	By      *Room // the tightest around the call
	Left    int64
	Holders []Share // of what By was charged for on the device, in no order
}

const maxRefusals = 10

type holder struct {
	site   *stack.Site
	device int16
}

func (r *Room) holdersOn(device int) (shares []Share) {
	for h, amount := range r.holders {
		if int(h.device) == device {
			shares = append(shares, Share{amount, h.site})
		}
	}
	return shares
}

func (r *Room) list(refusal Refusal) {
	same := slices.IndexFunc(r.Refusals, func(old Refusal) bool {
		return old.Site == refusal.Site && old.Size == refusal.Size && old.Device == refusal.Device
	})
	refusal.Times = 1
	switch {
	case same >= 0:
		refusal.Times += r.Refusals[same].Times
		r.Refusals[same] = refusal
	case len(r.Refusals) < maxRefusals:
		r.Refusals = append(r.Refusals, refusal)
	default:
		r.Unlisted += r.Refusals[maxRefusals-1].Times
		r.Refusals[maxRefusals-1] = refusal
	}
}
