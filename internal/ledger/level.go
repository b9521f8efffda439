package ledger

// level is the bytes of one sort that a scope holds, and the most that it has held.
type level struct {
	live, peak int64
	rises      uint64 // how often the peak has risen
}

// levelShare is one site's part of a level.
type levelShare struct {
	live, saved Amount
	savedAt     uint64 // the level's rises when saved was taken
}

// change moves the level, and a site's share of it.
func (l *level) change(share *levelShare, by Amount) {
	share.saved, share.savedAt = l.atPeak(share), l.rises
	share.live = share.live.Plus(by)
	l.live += by.Bytes
	if l.live > l.peak {
		l.peak = l.live
		l.rises++
	}
}

// atPeak returns what a site held at the peak.
// Copying every share at each new peak would be slow, and one that has not changed since still has that amount.
func (l *level) atPeak(share *levelShare) Amount {
	if share.savedAt == l.rises {
		return share.saved
	}
	return share.live
}
