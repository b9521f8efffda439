package render

import (
	"cmp"
	"slices"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/stack"
)

// Share is one call site's part of some total.
type Share struct {
	ledger.Amount
	Site *stack.Site
}

// Shares picks one amount from each site, merges the sites that look alike, and puts the largest first.
func Shares(sites []ledger.SiteUse, pick func(ledger.SiteUse) ledger.Amount) (shares []Share) {
	index := map[string]int{}
	for _, use := range sites {
		amount := pick(use)
		if amount.Count == 0 {
			continue
		}
		key := use.Site.Key()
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

// SharesTable is Table for shares.
func SharesTable(shares []Share) []string {
	var rows []Row
	for _, s := range shares {
		row := Row{Amount: s.Amount, API: s.Site.API, Frames: s.Site.Frames()}
		if s.Bytes == 0 {
			row.Handle = "handle"
		}
		rows = append(rows, row)
	}
	return Table(rows)
}

// AtPeak picks what a site held at the peak.
func AtPeak(use ledger.SiteUse) ledger.Amount { return use.AtPeak }
