package survey

import (
	"slices"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/render"
)

// A test's first run may fill a cache that another test fills in another order. So the peak
// that is recorded is that of its later runs, and a higher one fails only if no repeat gets below the record.

// peak is that of one run of a test.
type peak struct {
	Bytes, Most int64  // as in outcome.Value
	Doubt       string // why it is not exact, unless the reason is only that other tests ran beside it
	Finalized   bool   // a finalizer freed some of the test's memory, and so may have lowered it

	Figures baseline.Figures // with each function's part, if peaks are being recorded
	Report  string           // the failure, if it exceeds its record
}

var peakKey = baseline.Key{Name: baseline.Peak}

// recordOf returns the command's record of a test, or nil.
func recordOf(test string, simulated bool) baseline.Figures {
	file, _ := check.Store().Read() // the supervisor reports a damaged file
	return file[baseline.Check{Test: test, Simulated: simulated}]
}

// anyFinalized must come before the check's reclaim, whose finalizers do not bear on the peak.
func anyFinalized(c *check.Check) bool {
	check.CatchUp()
	return ledger.Process().AnyFinalized(c.Scope())
}

// peakOf reads no symbols.
func peakOf(o *outcome.Outcome, finalized bool) peak {
	value := o.Figures[outcome.Peak]
	p := peak{Bytes: value.N, Most: value.Most, Finalized: finalized}
	if value.Precision == outcome.Unknown {
		p.Bytes = 0
	}
	if !value.Doubt.Is(doubt.Strays) {
		p.Doubt = render.Doubt(value.Doubt)
	}
	return p
}

// explain adds what an update or a failure needs.
func (p *peak) explain(test string, o *outcome.Outcome) {
	recorded := recordOf(test, o.Simulated)
	limit, isRecorded := recorded[peakKey]
	exceeds := isRecorded && p.Bytes > limit
	if !self.order.Peaks && !exceeds {
		return
	}
	keyOf := func(s ledger.Share) baseline.Key {
		return baseline.Key{Name: baseline.Peak, Function: s.Site.UsersFunction()}
	}
	shares := ledger.Shares(o.Sites, ledger.AtPeak)
	p.Figures = baseline.Figures{peakKey: p.Bytes}
	for _, s := range shares {
		p.Figures[keyOf(s)] += s.Bytes
	}
	if exceeds {
		isWithin := func(s ledger.Share) bool { return p.Figures[keyOf(s)] <= recorded[keyOf(s)] }
		grown := slices.DeleteFunc(shares, isWithin)
		p.Report = render.PeakGrew(limit, p.Bytes, grown)
	}
}

// lowest needs one peak at least.
func lowest(peaks []peak) peak {
	return slices.MinFunc(peaks, func(a, b peak) int { return int(a.Bytes - b.Bytes) })
}

// steadyPeak returns the peak to record, or why there is none. first is the run's, and the others are a repeat's.
func steadyPeak(first peak, repeated []peak) (p peak, whyNot string) {
	later := []peak{first}
	if len(repeated) > 0 {
		later = repeated[min(1, len(repeated)-1):]
	}
	p = later[0]
	for _, other := range later {
		switch {
		case other.Doubt != "":
			return p, other.Doubt
		case other.Most != other.Bytes:
			return p, "it may include the work of the tests beside it"
		case other.Finalized:
			return p, "finalizers decide it"
		case other.Bytes != p.Bytes:
			return p, "it differs from run to run"
		}
	}
	isComparable := len(repeated) > 0 && first.Most == first.Bytes && !first.Finalized
	if isComparable && first.Bytes != p.Bytes && first.Bytes != repeated[0].Bytes {
		return p, "it differs from run to run"
	}
	return p, ""
}
