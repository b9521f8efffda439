package verdict

import (
	"slices"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
)

// recordedAs names the figures that a baseline holds.
var recordedAs = map[outcome.Figure]string{
	outcome.Peak:       baseline.Peak,
	outcome.Allocs:     baseline.Allocs,
	outcome.AllocBytes: baseline.Bytes,
	outcome.Copied:     baseline.Copied,
}

// compareLeaksWithRecord adds up the leaks of each function as a record would, and notes which exceed theirs.
func (v *Verdict) compareLeaksWithRecord() {
	if !v.usesRecord() {
		return
	}
	v.Now = baseline.Figures{}
	for _, h := range v.Outcome.Alive {
		if v.ruleFor(&h).excuse == Known {
			addLeak(v.Now, h)
		}
	}
	if v.Recording {
		return // every leak is about to be known
	}
	v.exceeding = map[string]bool{}
	for key, now := range v.Now {
		if now > v.Recorded[key] {
			v.exceeding[key.Function] = true
		}
	}
}

func addLeak(to baseline.Figures, h ledger.Holding) {
	to.AddLeak(h.Site.UsersFunction(), h.Kind.IsHandle(), h.Count, h.Bytes)
}

// judgeBaseline holds the budgets' figures against the record, for a check that has the option Baseline.
func (v *Verdict) judgeBaseline() {
	if !v.Baseline {
		return
	}
	if v.Now == nil {
		v.Now = baseline.Figures{}
	}
	grew := v.Has(Leak) && v.Recorded != nil
	var sites []ledger.Share
	for _, b := range Budgets {
		name, value := recordedAs[b.Figure], v.Outcome.Figures[b.Figure]
		if name == "" {
			continue
		}
		v.doubt(b.Figure, value.Doubt)
		if value.Precision == outcome.Unknown {
			continue
		}
		shares := v.addFigure(b)
		comparing := v.Recorded != nil && !v.Recording
		if comparing && value.N > v.Recorded[baseline.Key{Name: name}] {
			grew = true
			sites = v.appendGrown(sites, name, shares)
		}
	}
	measured := len(v.Doubts)+len(v.Outcome.Doubts) == 0
	if grew {
		v.find(Finding{Kind: OverBaseline, Sites: sites})
	} else if measured && !v.usesRecord() {
		v.find(Finding{Kind: NoBaseline})
	}
}

// addFigure puts a budget's figure in Now, along with each function's part of it. It returns the sites' parts.
func (v *Verdict) addFigure(b Budget) []ledger.Share {
	name := recordedAs[b.Figure]
	v.Now[baseline.Key{Name: name}] = v.Outcome.Figures[b.Figure].N
	shares := ledger.Shares(v.Outcome.Sites, b.Share)
	for _, s := range shares {
		part := s.Bytes
		if b.Figure == outcome.Allocs {
			part = int64(s.Count)
		}
		v.Now[baseline.Key{Name: name, Function: s.Site.UsersFunction()}] += part
	}
	return shares
}

// appendGrown appends the shares of the functions whose part of a figure has grown, each site once.
func (v *Verdict) appendGrown(sites []ledger.Share, name string, shares []ledger.Share) []ledger.Share {
	for _, s := range shares {
		key := baseline.Key{Name: name, Function: s.Site.UsersFunction()}
		listed := slices.ContainsFunc(sites, func(other ledger.Share) bool { return other.Site.Key() == s.Site.Key() })
		if v.Now[key] > v.Recorded[key] && !listed {
			sites = append(sites, s)
		}
	}
	return sites
}

// IsExact reports whether Now may be recorded, and whether what it lacks is really gone.
func (v *Verdict) IsExact() bool { return v.Now != nil && len(v.Doubts) == 0 && v.Outcome.Gauge == nil }

// Shrunk returns the recorded totals and known leaks that are now lower.
func (v *Verdict) Shrunk() (keys []baseline.Key) {
	if !v.IsExact() {
		return nil
	}
	for _, key := range v.Recorded.Keys() {
		isHeld := key.IsLeak() || v.Baseline && key.IsLimit()
		if isHeld && v.Now[key] < v.Recorded[key] {
			keys = append(keys, key)
		}
	}
	return keys
}
