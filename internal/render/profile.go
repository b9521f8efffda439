package render

import (
	"cmp"
	"io"

	"github.com/google/pprof/profile"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/stack"
)

// Profile writes a pprof profile: in use is what leaked, allocated is all that the block asked for.
func Profile(w io.Writer, leaks []ledger.Holding, sites []ledger.SiteUse) error {
	p := &profile.Profile{
		SampleType: []*profile.ValueType{
			{Type: "alloc_objects", Unit: "count"}, {Type: "alloc_space", Unit: "bytes"},
			{Type: "inuse_objects", Unit: "count"}, {Type: "inuse_space", Unit: "bytes"},
		},
		DefaultSampleType: "inuse_space",
		Mapping: []*profile.Mapping{
			{ID: 1, File: "gpumem", HasFunctions: true, HasFilenames: true, HasLineNumbers: true},
		},
	}
	locations := map[stack.Frame]*profile.Location{}
	add := func(site *stack.Site, allocated, inUse ledger.Amount) {
		values := []int64{int64(allocated.Count), allocated.Bytes, int64(inUse.Count), inUse.Bytes} // as in SampleType
		sample := &profile.Sample{Value: values}
		for _, f := range append([]stack.Frame{{Function: site.API}}, site.Frames()...) {
			if locations[f] == nil {
				locations[f] = addLocation(p, f)
			}
			sample.Location = append(sample.Location, locations[f])
		}
		p.Sample = append(p.Sample, sample)
	}
	for _, leak := range leaks {
		add(leak.Site, ledger.Amount{}, leak.Amount)
	}
	for _, share := range ledger.Shares(sites, ledger.Allocated) {
		add(share.Site, share.Amount, ledger.Amount{})
	}
	return p.Compact().Write(w)
}

func addLocation(p *profile.Profile, f stack.Frame) *profile.Location {
	id := uint64(len(p.Location) + 1)
	function := &profile.Function{
		ID:       id,
		Name:     Symbol(cmp.Or(f.Function, f.Library)),
		Filename: cmp.Or(f.File, f.Library),
	}
	location := &profile.Location{
		ID:      id,
		Mapping: p.Mapping[0],
		Line:    []profile.Line{{Function: function, Line: int64(f.Line)}},
	}
	p.Function = append(p.Function, function)
	p.Location = append(p.Location, location)
	return location
}
