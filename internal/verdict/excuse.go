package verdict

import (
	"slices"

	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
)

// Excuse is why something that is still alive is no leak.
type Excuse uint8

// The table excuses says when each applies.
const (
	None          Excuse = iota
	WarmUp               // a cache that filled before the measured runs
	Slab                 // a pool hands it out in blocks
	LibrarysOwn          // a known library keeps it for itself
	Code                 // CUDA loaded it on first use
	Ignored              // the user said so
	Known                // the baseline has a record of its function's leaks
	MaybeAnothers        // it may be another test's
)

// Effect is what a holding does to its check.
type Effect uint8

// From the mildest to the gravest.
const (
	Permitted Effect = iota // nothing: the user has said that it may stay
	Kept                    // a note shows it
	InDoubt                 // the check cannot be measured, if this could break its limit
	Leaked                  // it counts against MaxLeak
)

// rule is a row of the table.
type rule struct {
	excuse  Excuse
	applies func(*Limits, *ledger.Holding) bool
	effect  Effect

	// unless, if set, reports whether the excuse does not cover the holding. It then has the effect otherwise.
	unless    func(*Verdict, *ledger.Holding) bool
	otherwise Effect
}

// excuses is the one place that decides what is a leak. The first row that applies gives a holding its excuse.
// That goes for the ledger's holdings, for the parts of what the gauge reads, and for a Counter's growth.
//
// A row whose effect is Kept never applies to a holding that keepsGrowing or goesWithALeak. The later rows then decide,
// so the user's word still holds, and with none it is a leak.
//
// The table reads ledger.Facts. The ledger acts on two of them itself: overhead and what a warm-up made are in no
// budget (but see entry.countsFor), and unless they may be growth, reclaim does not wait for them
// (entry.isWorthReclaiming).
var excuses = []rule{
	{excuse: Slab, applies: isSlab, effect: Kept, unless: hidesItsBlocks, otherwise: InDoubt},
	{excuse: LibrarysOwn, applies: isLibrarysOwn, effect: Kept},
	{excuse: Code, applies: isCode, effect: Kept},
	{excuse: WarmUp, applies: isCache, effect: Kept},
	{excuse: Ignored, applies: isIgnored, effect: Permitted},
	{excuse: MaybeAnothers, applies: mayBeAnothers, effect: InDoubt},
	{excuse: Known, applies: hasRecord, effect: Permitted, unless: exceedsItsRecord, otherwise: Leaked},
	{excuse: None, applies: always, effect: Leaked},
}

func isSlab(_ *Limits, h *ledger.Holding) bool {
	return h.Use == known.Slab || h.Use == known.PinnedSlab
}

func isLibrarysOwn(_ *Limits, h *ledger.Holding) bool {
	return h.Use == known.Kept || h.Use == known.Working
}

func isCode(_ *Limits, h *ledger.Holding) bool { return h.Use == known.Code }

func isCache(_ *Limits, h *ledger.Holding) bool { return h.Warm }

func isIgnored(l *Limits, h *ledger.Holding) bool {
	if h.Site == nil {
		return false
	}
	if h.Kind.IsHandle() && slices.ContainsFunc(l.IgnoreHandles, h.Site.Has) {
		return true
	}
	return slices.ContainsFunc(l.Ignore, h.Site.Has)
}

func mayBeAnothers(_ *Limits, h *ledger.Holding) bool { return h.Shared || h.InAnothersWarmup }

// hasRecord is about the check, not the function: one that the record lacks may leak nothing, and so exceeds it.
func hasRecord(l *Limits, h *ledger.Holding) bool { return l.usesRecord() && h.Site != nil }

func always(*Limits, *ledger.Holding) bool { return true }

// hidesItsBlocks is for a pool that has no switch. If it grew in the measured runs, a leak may lie inside it.
func hidesItsBlocks(v *Verdict, h *ledger.Holding) bool {
	return h.Use == known.PinnedSlab && !h.Warm && !isIgnored(&v.Limits, h)
}

func exceedsItsRecord(v *Verdict, h *ledger.Holding) bool { return v.exceeding[h.Site.UsersFunction()] }

func (v *Verdict) ruleFor(h *ledger.Holding) *rule {
	i := slices.IndexFunc(excuses, func(r rule) bool {
		return r.applies(&v.Limits, h) && (r.effect != Kept || !v.keepsGrowing(h) && !v.goesWithALeak(h))
	})
	return &excuses[i]
}

// Holding is something that is still alive, and what the table made of it.
type Holding struct {
	ledger.Holding
	Excuse Excuse
	Effect Effect
}

// Holdings is some of them, largest first.
type Holdings []Holding

// excuse applies the table.
func (v *Verdict) excuse(alive ...ledger.Holding) (judged Holdings) {
	for i := range alive {
		h := &alive[i]
		r := v.ruleFor(h)
		if h.TornDown && r.effect == Kept {
			continue // it went with its context, so there is nothing to keep
		}
		effect := r.effect
		if r.unless != nil && r.unless(v, h) {
			effect = r.otherwise
		}
		judged = append(judged, Holding{*h, r.excuse, effect})
	}
	return judged
}

// Suspects returns the holdings that are leaks unless an option or a record excuses them.
func Suspects(u *ledger.Usage) []ledger.Holding {
	v := &Verdict{Outcome: &outcome.Outcome{Usage: u}}
	v.findTrends()
	return v.excuse(u.Alive...).WithEffect(Leaked)
}

// Where returns the holdings of which something is true.
func (all Holdings) Where(is func(Holding) bool) (some []ledger.Holding) {
	for _, h := range all {
		if is(h) {
			some = append(some, h.Holding)
		}
	}
	return some
}

// WithExcuse returns the holdings that have one of these excuses.
func (all Holdings) WithExcuse(excuses ...Excuse) []ledger.Holding {
	return all.Where(func(h Holding) bool { return slices.Contains(excuses, h.Excuse) })
}

// WithEffect returns the holdings that have this effect.
func (all Holdings) WithEffect(effect Effect) []ledger.Holding {
	return all.Where(func(h Holding) bool { return h.Effect == effect })
}

// Bytes adds holdings up.
func Bytes(holdings []ledger.Holding) (bytes int64) {
	for _, h := range holdings {
		bytes += h.Bytes
	}
	return bytes
}
