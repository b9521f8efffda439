package verdict

import (
	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
)

// Claim returns what the check made of the shared work that is still alive, if there is any.
func (v *Verdict) Claim() (claim ledger.Claim, has bool) {
	claim = ledger.Claim{Scope: v.Outcome.Scope, InDoubt: v.HasDoubt(doubt.StrayLeak)}
	for _, h := range v.Alive {
		if !h.Shared || h.Use.IsOverhead() {
			continue
		}
		if claim.Permitted == nil {
			claim.Permitted = map[string]bool{}
		}
		withinMaxLeak := !claim.InDoubt && !v.Has(Leak)
		if withinMaxLeak || isIgnored(&v.Limits, &h.Holding) || v.mayBeKnown(&h.Holding) {
			claim.Permitted[h.Site.Line()] = true
		}
	}
	return claim, claim.Permitted != nil
}

// mayBeKnown reports whether the check's record has, or is about to get, leaks of a holding's function.
func (l *Limits) mayBeKnown(h *ledger.Holding) bool {
	if !l.usesRecord() {
		return false
	}
	leaks := baseline.Figures{}
	addLeak(leaks, *h)
	for key, amount := range leaks {
		if amount > l.Recorded[key] && !l.Recording {
			return false
		}
	}
	return true
}
