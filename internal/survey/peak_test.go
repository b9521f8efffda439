package survey

import (
	"strings"
	"testing"
)

func TestOnlyAPeakThatRepeatsIsRecorded(t *testing.T) {
	exact := func(bytes int64) peak { return peak{Bytes: bytes, Most: bytes} }
	for name, c := range map[string]struct {
		first    peak
		repeated []peak
		want     int64
		whyNot   string
	}{
		"steady":                  {first: exact(5), repeated: []peak{exact(5), exact(5), exact(5)}, want: 5},
		"a cache fills":           {first: exact(9), repeated: []peak{exact(9), exact(5), exact(5)}, want: 5},
		"another test filled it":  {first: exact(5), repeated: []peak{exact(9), exact(5), exact(5)}, want: 5},
		"beside parallel tests":   {first: peak{Bytes: 1, Most: 9}, repeated: []peak{exact(5), exact(5)}, want: 5},
		"no repeat":               {first: exact(9), want: 9},
		"no repeat, and parallel": {first: peak{Bytes: 1, Most: 9}, whyNot: "beside it"},
		"by run":                  {first: exact(5), repeated: []peak{exact(5), exact(5), exact(6)}, whyNot: "differs"},
		"by process":              {first: exact(4), repeated: []peak{exact(5), exact(5), exact(5)}, whyNot: "differs"},
		"finalizers":              {repeated: []peak{{}, {Finalized: true}}, whyNot: "finalizers"},
		"a doubt":                 {repeated: []peak{{}, {Doubt: "a pool"}}, whyNot: "a pool"},
	} {
		p, whyNot := steadyPeak(c.first, c.repeated)
		if c.whyNot == "" && (whyNot != "" || p.Bytes != c.want) || !strings.Contains(whyNot, c.whyNot) {
			t.Errorf("%s: got %d and %q, want %d and %q", name, p.Bytes, whyNot, c.want, c.whyNot)
		}
	}
}
