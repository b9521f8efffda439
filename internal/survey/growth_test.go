package survey

import (
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/ledger"
)

// levelsOf takes the count of allocations after each run, as digits. Each has 8 B.
func levelsOf(counts string) (l levels) {
	for _, digit := range counts {
		l = append(l, ledger.Amount{Count: int(digit - '0'), Bytes: 8 * int64(digit-'0')})
	}
	return l
}

func TestWhatStillGrowsInTheLaterRunsIsALeak(t *testing.T) {
	for counts, want := range map[string]struct{ own, librarys bool }{
		"12345678": {true, true},
		"1234":     {true, true},
		"123":      {true, false},
		"12":       {true, false},
		"1":        {true, false},
		"11122233": {true, false}, // every third call
		"11111112": {true, false},
		"00001111": {true, false},
		"11111111": {},
		"11":       {},
		"01111111": {}, // filled by the second call
		"11122222": {},
		"12345666": {}, // a ring of six
		"12301230": {}, // freed in batches
		"10101010": {},
	} {
		same(t, counts, levelsOf(counts).leaks(), want.own)
		same(t, counts+" of a library's", levelsOf(counts).outgrowsExcuse(false), want.librarys)
	}
	same(t, "two runs that left no room for more", levelsOf("12").outgrowsExcuse(true), true)
}

func TestReplacedBufferLeaksOnlyIfEveryLaterRunEnlargesIt(t *testing.T) {
	for sizes, want := range map[string]bool{"12345678": true, "31415926": false, "12345677": false} {
		l := levelsOf(sizes)
		for i := range l {
			l[i].Count = 1
		}
		same(t, sizes, l.leaks(), want)
	}
}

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

func TestRelayHoldsBackOnlyTheLastWord(t *testing.T) {
	for writes, held := range map[string]string{
		"a\n|PASS\n":                   "PASS\n",
		"a\n\x16FAIL\n|coverage: 1%\n": "\x16FAIL\ncoverage: 1%\n",
		"PASS\n|more\n":                "",
		"--- PASS\n":                   "",
	} {
		var out strings.Builder
		r := &relay{to: &out}
		for text := range strings.SplitSeq(writes, "|") {
			_, err := r.Write([]byte(text))
			succeeds(t, err)
		}
		same(t, "what is held", string(r.held), held)
		same(t, "all of it", out.String()+held, strings.ReplaceAll(writes, "|", ""))
	}
}

func TestRecordGetsTheLargestRiseAndIsHeldAgainstTheMiddleOne(t *testing.T) {
	l := levelsOf("12345689")
	_, recorded := l.telling(true)
	_, compared := l.telling(false)
	same(t, "the rises", []int64{recorded.Bytes, compared.Bytes}, []int64{16, 8})
}
