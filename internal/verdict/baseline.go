package verdict

import (
	"slices"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
)

// recordedAs names the figures that a baseline holds.
var recordedAs = map[outcome.Figure]string{
	outcome.Peak: baseline.Peak, outcome.Allocs: baseline.Allocs, outcome.AllocBytes: baseline.Bytes, outcome.Copied: baseline.Copied,
}

func addLeaks(to baseline.Figures, leaks []ledger.Holding) {
	for _, h := range leaks {
		function := h.Site.UsersFunction()
		if h.Kind.IsHandle() {
			to[baseline.Key{Name: baseline.LeakedHandles, Function: function}] += int64(h.Count)
		} else {
			to[baseline.Key{Name: baseline.LeakedAllocs, Function: function}] += int64(h.Count)
			to[baseline.Key{Name: baseline.LeakedBytes, Function: function}] += h.Bytes
		}
	}
}

// setKnownApart moves the leaks of each function that leaks no more than its record from Leaks to Known.
func (v *Verdict) setKnownApart() {
	if v.Recorded == nil && !v.Recording {
		return
	}
	v.Now = baseline.Figures{}
	addLeaks(v.Now, v.Leaks)
	grown := map[string]bool{}
	for k, value := range v.Now {
		grown[k.Function] = grown[k.Function] || value > v.Recorded[k] && !v.Recording
	}
	v.Leaks = slices.DeleteFunc(v.Leaks, func(h ledger.Holding) bool {
		if grown[h.Site.UsersFunction()] {
			return false
		}
		v.Known, v.Leaked = append(v.Known, h), v.Leaked-h.Bytes
		return true
	})
}

func (v *Verdict) baseline() {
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
		if v.doubt(b.Figure, value.Doubt); value.Precision == outcome.Unknown {
			continue
		}
		shares := ledger.Shares(v.Outcome.Sites, b.Share)
		v.Now[baseline.Key{Name: name}] = value.N
		for _, s := range shares {
			if b.Figure == outcome.Allocs {
				s.Bytes = int64(s.Count)
			}
			v.Now[baseline.Key{Name: name, Function: s.Site.UsersFunction()}] += s.Bytes
		}
		if v.Recorded == nil || v.Recording || value.N <= v.Recorded[baseline.Key{Name: name}] {
			continue
		}
		grew = true
		for _, s := range shares {
			k := baseline.Key{Name: name, Function: s.Site.UsersFunction()}
			if v.Now[k] > v.Recorded[k] && !slices.ContainsFunc(sites, func(listed ledger.Share) bool { return listed.Site.Key() == s.Site.Key() }) {
				sites = append(sites, s)
			}
		}
	}
	if grew {
		v.find(Finding{Kind: OverBaseline, Sites: sites})
	} else if v.Recorded == nil && !v.Recording && len(v.Doubts)+len(v.Outcome.Doubts) == 0 {
		v.find(Finding{Kind: NoBaseline})
	}
}

// IsExact reports whether Now may be recorded, and whether what it lacks is really gone.
func (v *Verdict) IsExact() bool { return v.Now != nil && len(v.Doubts) == 0 && v.Outcome.Gauge == nil }

// Shrunk returns the recorded totals and known leaks that are now lower.
func (v *Verdict) Shrunk() (keys []baseline.Key) {
	for _, k := range v.Recorded.Keys() {
		if v.IsExact() && v.Now[k] < v.Recorded[k] && (k.Function == "" || k.IsLeak()) {
			keys = append(keys, k)
		}
	}
	return keys
}

// Has reports whether there is a finding of this kind.
func (v *Verdict) Has(kind Kind) bool {
	return slices.ContainsFunc(v.Findings, func(f Finding) bool { return f.Kind == kind })
}
