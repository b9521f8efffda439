package survey

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/verdict"
)

// judgement is one test's leaks, held against its record.
type judgement struct {
	Result   result
	Report   string           // the failure, or ""
	Pictures string           // the folder that has the failure's, or ""
	Figures  baseline.Figures // what an update is to record; nil if it must leave the record alone
}

// judge takes the outcome of one of a test's runs, and what that test is held to leak in a run.
func judge(plan check.Plan, run *outcome.Outcome, leaks []ledger.Holding) *judgement {
	plan.Record = baseline.Check{Test: plan.Name}
	v := check.Judge(plan, leaving(run, leaks))
	j := &judgement{Result: result{Known: siteTotals(v.Known), Doubts: doubtsOf(v)}}
	if v.Has(verdict.Growth) && (v.Recording || hasKnownLeaks(v.Recorded)) {
		j.Result.Doubts = append(j.Result.Doubts, recordNeedsTrace("its known leaks"))
		return j
	}
	j.Report, j.Result.Findings = render.Failure(v), otherFindings(v)
	if v.Has(verdict.Leak) {
		j.Result.Leaks = siteTotals(v.Leaks)
	}
	if j.Report != "" && self.order.Pictures && run.Gauge == nil {
		j.Pictures, _ = os.MkdirTemp(self.order.Folder, "pictures") // the verdict does not depend on them
		_, _ = check.Draw(j.Pictures, plan.Name, v)
	}
	if v.Recording && v.IsExact() {
		j.Figures = v.Now
	} else {
		j.Result.Fixed = fixedFunctions(v)
	}
	return j
}

// leaving returns a copy of an outcome in which just these holdings are alive, and have no excuse of gpumem's own.
func leaving(run *outcome.Outcome, leaks []ledger.Holding) *outcome.Outcome {
	o, usage := *run, *run.Usage
	o.Usage, o.Faults = &usage, nil
	o.Warmed = true // so that nothing advises a warm-up
	usage.Alive, usage.Turnover, usage.Misuses, usage.MoreShared = nil, nil, nil, false
	for _, h := range leaks {
		h.Facts = ledger.Facts{Use: h.Use, TornDown: h.TornDown, Outgrown: isLibraryOwned(&h)}
		h.Candidates = nil
		h.Stray = false
		usage.Alive = append(usage.Alive, h)
	}
	return &o
}

func recordNeedsTrace(what string) string {
	return "gauge mode can neither compare nor record " + what + "; go tool gpumem doctor says how to get exact figures"
}

// doubtsOf leaves out the doubts that the command settles by other means, and that the GPU was not used.
func doubtsOf(v *verdict.Verdict) []string {
	rest := *v
	rest.Doubts = slices.DeleteFunc(slices.Clone(v.Doubts), func(d verdict.Doubt) bool {
		return d.Is(doubt.NoContext) || d.Is(doubt.StrayLeak)
	})
	return render.Doubts(&rest)
}

// otherFindings is the headline of each finding that is not a leak with sites.
func otherFindings(v *verdict.Verdict) (headlines []string) {
	for _, f := range v.Findings {
		if f.Kind != verdict.Leak {
			headlines = append(headlines, render.HeadlineOf(v, f))
		}
	}
	return headlines
}

// fixedFunctions names the functions that leak less than their record.
func fixedFunctions(v *verdict.Verdict) (functions []string) {
	for _, k := range v.Shrunk() {
		functions = append(functions, render.ShortFunction(k.Function))
	}
	return slices.Compact(functions)
}

// lineOf is a short name for a site's Line, which is the same in all processes of one binary.
func lineOf(site *stack.Site) string {
	sum := sha256.Sum256([]byte(site.Line()))
	return fmt.Sprintf("%x", sum[:8])
}

// siteTotals turns holdings into the plain data of a summary.
func siteTotals(holdings []ledger.Holding) (sites []siteTotal) {
	for _, h := range holdings {
		sites = append(sites, siteTotalOf(&h))
	}
	return sites
}

func siteTotalOf(h *ledger.Holding) siteTotal {
	site := siteTotal{Amount: h.Amount}
	site.Source.Function = h.Site.API + " from " + render.Where(h.Site)
	if f, ok := h.Site.AskersLine(); ok {
		site.Source, site.Callers = sourceLineOf(f), callersOf(h.Site, f)
	}
	if h.Kind.IsHandle() {
		site.Handle = h.Kind.String()
	}
	return site
}
