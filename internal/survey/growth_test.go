package survey

import (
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
	for counts, want := range map[string]struct{ own, libraryOwned bool }{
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
		same(t, counts+" of a library's", levelsOf(counts).outgrowsExcuse(false), want.libraryOwned)
	}
	same(t, "two runs that left no room for more", levelsOf("12").outgrowsExcuse(true), true)
}

func TestReplacedBufferLeaksOnlyIfItGoesOnGrowing(t *testing.T) {
	for sizes, want := range map[string]bool{
		"12345678": true, "12448888": true, "23559999": true,
		"13348888": false, "12488888": false, "31415926": false, "12345677": false, "11118888": false, "12418888": false,
	} {
		l := levelsOf(sizes)
		for i := range l {
			l[i].Count = 1
		}
		same(t, sizes, l.leaks(), want)
	}
}

func TestRecordGetsTheLargestRiseAndIsHeldAgainstTheMiddleOne(t *testing.T) {
	l := levelsOf("12345689")
	_, recorded := l.typicalRise(true)
	_, compared := l.typicalRise(false)
	same(t, "the rises", []int64{recorded.Bytes, compared.Bytes}, []int64{16, 8})
}
