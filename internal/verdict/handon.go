package verdict

import (
	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
)

// A check that closes hands on what it has kept, and what may be another test's, to be judged
// by a check around it or with the package. This file says what its own verdict has settled of those.

// Settled returns the lines whose kept holdings the check has reported or permitted. No other judges them again.
func (v *Verdict) Settled() ledger.Lines {
	kept := v.Alive.WithEffect(Kept)
	withinMaxLeak := v.Leaked+Bytes(kept) <= v.Max[outcome.Leaks]
	var lines ledger.Lines
	for _, h := range v.Alive {
		isHandedOn := h.Use.IsOverhead() || h.Warm
		wasJudged := h.Effect == Leaked || h.Effect == Permitted
		isPermitted := withinMaxLeak && !h.Kind.IsHandle() || isIgnored(&v.Limits, &h.Holding)
		if isHandedOn && (wasJudged || isPermitted) {
			lines.Add(h.Site)
		}
	}
	return lines
}

// Outgrown returns the lines from which shared overhead went on growing. It is a leak, though its owner is in doubt.
func (v *Verdict) Outgrown() ledger.Lines {
	if len(v.Doubts) == 0 && !v.Has(Leak) {
		return nil // the check permits that much
	}
	var lines ledger.Lines
	for _, h := range v.Alive.WithExcuse(MaybeAnothers) {
		if h.Use.IsOverhead() {
			lines.Add(h.Site)
		}
	}
	return lines
}

// AsCandidate returns what the check made of the shared work that is still alive, if there is any.
func (v *Verdict) AsCandidate() (c ledger.Candidate, is bool) {
	shared := v.Alive.Where(func(h Holding) bool { return h.Shared && h.Effect != Kept })
	inDoubt := v.HasDoubt(doubt.StrayLeak)
	return ledger.Candidate{Scope: v.Outcome.Scope, InDoubt: inDoubt, Passed: !inDoubt && !v.Has(Leak)}, len(shared) > 0
}

// Permits reports whether a check ignores a holding, or has or is about to get a record that covers it.
func (l *Limits) Permits(h *ledger.Holding) bool {
	if isIgnored(l, h) || l.Recording {
		return true
	}
	if l.Recorded == nil {
		return false
	}
	leaks := baseline.Figures{}
	addLeak(leaks, *h)
	for key, amount := range leaks {
		if amount > l.Recorded[key] {
			return false
		}
	}
	return true
}
