package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/render"
)

// A budget is a limit on one figure of the ledger.
type budget struct {
	name         string
	limit        int64
	value, maybe int64
	perRun       bool
	headline     string // with a verb for the value
	format       func(int64) string
	pick         func(ledger.SiteUse) ledger.Amount
	advice       string
}

func allocated(use ledger.SiteUse) ledger.Amount { return use.Allocated }
func copied(use ledger.SiteUse) ledger.Amount    { return use.Copied }
func number(n int64) string                      { return strconv.FormatInt(n, 10) }

func (j *judge) allBudgets() [4]budget {
	const reuse = "Reuse buffers or work in place, or raise the limit."
	l, worst, maybe := j.limits, j.Worst, j.MaybeWorst
	return [...]budget{
		{"MaxPeak", l.Peak, j.Peak, j.MaybePeak, false, "held %s at the peak", render.Bytes, render.AtPeak,
			"Free some of these sooner, or raise the limit."},
		{"MaxAllocs", l.Allocs, int64(worst.Allocated.Count), int64(maybe.Allocated.Count), true, "the number of allocations was %s", number, allocated, reuse},
		{"MaxAllocBytes", l.AllocBytes, worst.Allocated.Bytes, maybe.Allocated.Bytes, true, "allocated %s", render.Bytes, allocated, reuse},
		{"MaxCopied", l.Copied, worst.Copied, maybe.Copied, true, "copied %s between host and device", render.Bytes, copied,
			"Keep the data on the device, or raise the limit."},
	}
}

func (j *judge) budgets() {
	for _, b := range j.allBudgets() {
		switch {
		case b.limit == Unlimited:
		case b.name == "MaxCopied" && j.BlindCopies != "":
			j.unmeasured(b.name, "%s", j.BlindCopies) // the figure may be too high as well as too low
		case b.value > b.limit:
			j.overBudget(b)
		case b.name == "MaxCopied" && len(j.CopyGaps) > 0:
			j.unmeasured(b.name, "%s", Gap(j.CopyGaps))
		case b.maybe > b.limit:
			j.unmeasured(b.name, "strays that may belong to any of several tests could bring it to %s; %s", b.format(b.maybe), strayFix)
		}
	}
	if j.limits.OnlyCounts && j.MaybeTotal.Allocated != j.Total.Allocated {
		j.unmeasured("allocations", "some are strays that may belong to any of several tests; do not run these tests in parallel")
	}
}

func (j *judge) overBudget(b budget) {
	headline := fmt.Sprintf(b.headline, b.format(b.value))
	shares := render.Shares(j.Sites, b.pick)
	if b.name == "MaxAllocs" {
		slices.SortStableFunc(shares, func(a, b render.Share) int { return cmp.Compare(b.Count, a.Count) })
	}
	details := render.SharesTable(shares)
	if b.perRun && j.Runs > 1 {
		headline += fmt.Sprintf(" in the worst of %d runs", j.Runs)
		details = append(details, "  these are totals over all runs")
	}
	j.fail(fmt.Sprintf("%s; %s is %s", headline, b.name, b.format(b.limit)), details, b.advice)
}
