package ledger

import "testing"

func TestWorkThatIsSurelyAnothersIsNotUnowned(t *testing.T) {
	l := New()
	first, second := l.Open(whoIs(10), Config{}), l.Open(whoIs(11), Config{})
	aloof := l.Open(whoIs(12), Config{OwnGoroutines: true})
	l.Alloc(&Call{Who: whoIs(worker), Site: otherSites}, Plain, 16, 1)
	for _, s := range []*Scope{first, second, aloof} {
		l.Close(s, true)
	}
	doubtedBy := func(s *Scope) int { return len(l.Unowned([]Candidate{{Scope: s, InDoubt: true}})) }
	if doubtedBy(first) != 1 || doubtedBy(aloof) != 0 {
		t.Errorf("a scope that may own it finds %d, and one that takes no strays %d", doubtedBy(first), doubtedBy(aloof))
	}
}

func TestWorkThatAnOuterScopeHasJudgedIsNotUnowned(t *testing.T) {
	for judged, want := range map[bool]int{true: 0, false: 1} {
		l := New()
		outer := l.Open(whoIs(10), Config{})
		first := l.Open(startedIn(outer), Config{})
		sibling := startedIn(outer)
		sibling.Goroutine++
		second := l.Open(sibling, Config{})
		l.Alloc(callBy(whoIs(worker)), Plain, 16, 1)
		l.Close(first, true)
		l.Close(second, true)
		l.Close(outer, judged)
		if got := len(l.Unowned([]Candidate{{Scope: first, InDoubt: true}})); got != want {
			t.Errorf("with judged %t, %d are unowned; want %d", judged, got, want)
		}
	}
}
