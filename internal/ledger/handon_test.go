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
