package ledger

import (
	"cmp"
	"slices"

	"github.com/gpumem/gpumem/internal/stack"
)

// Share is one call site's part of some total.
type Share struct {
	Amount
	Site *stack.Site
}

// Shares picks one amount from each site, merges the sites that look alike, and puts the largest first.
func Shares(sites []SiteUse, pick func(SiteUse) Amount) (shares []Share) {
	index := map[string]int{}
	for _, use := range sites {
		amount := pick(use)
		if amount.Count == 0 {
			continue
		}
		key := look(use.Site)
		if i, ok := index[key]; ok {
			shares[i].Amount = shares[i].Plus(amount)
		} else {
			index[key] = len(shares)
			shares = append(shares, Share{amount, use.Site})
		}
	}
	slices.SortFunc(shares, func(a, b Share) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Site.Key(), b.Site.Key()))
	})
	return shares
}

// Sum returns the bytes of shares.
func Sum(shares []Share) (bytes int64) {
	for _, s := range shares {
		bytes += s.Bytes
	}
	return bytes
}

// These pick an amount for Shares.
var (
	AtPeak       = func(use SiteUse) Amount { return use.AtPeak }
	AtPinnedPeak = func(use SiteUse) Amount { return use.AtPinnedPeak }
	Allocated    = func(use SiteUse) Amount { return use.Allocated }
	Copied       = func(use SiteUse) Amount { return use.Copied }
	Finalized    = func(use SiteUse) Amount { return use.Finalized }
)
