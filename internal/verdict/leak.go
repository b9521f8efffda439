package verdict

import (
	"slices"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
)

func (v *Verdict) ignored(h ledger.Holding) bool {
	return slices.ContainsFunc(v.Ignore, h.Site.Has) || h.Kind.IsHandle() && slices.ContainsFunc(v.IgnoreHandles, h.Site.Has)
}

// notIgnored also returns their bytes, and whether any is a handle.
func (v *Verdict) notIgnored(all []ledger.Holding) (holdings []ledger.Holding, bytes int64, handles bool) {
	holdings = slices.DeleteFunc(slices.Clone(all), v.ignored)
	for _, h := range holdings {
		bytes, handles = bytes+h.Bytes, handles || h.Kind.IsHandle()
	}
	return holdings, bytes, handles
}

func (v *Verdict) leaks() {
	o, bound := v.Outcome, v.Max[outcome.Leaks]
	if o.Figures[outcome.Leaks].Precision == outcome.Unknown && o.Gauge == nil {
		return
	}
	var handles bool
	if v.Leaks, v.Leaked, handles = v.notIgnored(o.Survivors); v.OnlyCounts {
		return
	}
	if v.setKnownApart(); v.Known != nil {
		_, _, handles = v.notIgnored(v.Leaks)
	}
	if v.Leaked > bound || handles {
		v.find(Finding{Kind: Leak, Value: v.Leaked, Bound: bound})
	} else if alive, bytes, handles := v.notIgnored(o.Doubted); v.Leaked+bytes > bound || handles || o.MoreDoubted {
		v.Doubts = append(v.Doubts, Doubt{Doubt: doubt.Of(doubt.StrayLeak), Figures: []outcome.Figure{outcome.Leaks}, Alive: append(alive, o.Doubted...)[:max(len(alive), 1)]})
	}
	for _, h := range o.Noted {
		if h.Use == known.PinnedSlab && !h.Warm && !v.ignored(h) {
			v.doubt(outcome.Leaks, &doubt.Doubt{Cause: doubt.PinnedPool, Library: h.Site.Library, Count: h.Bytes})
			break
		}
	}
}

// growth judges what counters showed, which is neither exact nor anybody's in particular.
func (v *Verdict) growth() {
	value, bound, step := v.Outcome.Figures[outcome.Leaks], v.Max[outcome.Leaks], v.Outcome.Gauge.Step
	switch over := value.N > 0 && v.Leaked+value.N > bound; {
	case v.OnlyCounts:
	case value.Precision == outcome.Unknown, value.Precision == outcome.AtLeast && !over:
		v.doubt(outcome.Leaks, value.Doubt)
	case over && (len(v.Ignore)+len(v.IgnoreHandles) > 0 || v.OwnGoroutines || len(v.Streams) > 0):
		v.doubt(outcome.Leaks, &doubt.Doubt{Cause: doubt.WhoseGrowth, Count: value.N})
	case bound > 0 && value.N > bound-step && value.N < bound+step:
		v.doubt(outcome.Leaks, &doubt.Doubt{Cause: doubt.WithinStep, Count: value.N})
	default:
		if v.Leaked += max(value.N, 0); over {
			v.find(Finding{Kind: Growth, Value: value.N, Bound: bound})
		}
	}
}

// workspaces returns the bytes that known libraries took from their own allocators, to keep. Their counters include those.
func workspaces(o *outcome.Outcome) (bytes int64) {
	for _, h := range o.Noted {
		if h.Kind.OnDevice() && !h.Warm && h.Site.PinnedUse == known.Kept && !known.IsNVIDIA(h.Site.Caller()) {
			bytes += h.Bytes
		}
	}
	return bytes
}
