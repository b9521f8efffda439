package render

import (
	"fmt"
	"slices"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/verdict"
)

// driverMisuses notes what went wrong and left nothing alive. It fails nothing: bindings test such errors on purpose.
func (n *noteList) driverMisuses() {
	for _, free := range n.outcome.RefusedFrees {
		if n.isRemarked(free) {
			continue
		}
		text := fmt.Sprintf("%s at %s failed with %s", free.Site.API, Where(free.Site), n.outcome.ErrorName(free.Code))
		if free.Count > 1 {
			text += ", " + Count(free.Count, "time")
		}
		if free.First != nil {
			text += fmt.Sprintf("; it is a second free, and the first was at %s", Where(free.First))
		}
		n.add(text)
	}
	for _, context := range n.outcome.EndedContexts {
		lost := ledger.Alike(context.Lost)
		n.addf("a context was reset or destroyed at %s, and took with it %v of older memory that was still live (%s)",
			Where(context.Site), Total(lost), Where(lost[0].Site))
	}
}

// isRemarked reports whether the row of a leak has said all of it already.
func (n *noteList) isRemarked(free ledger.RefusedFree) bool {
	causedBy := func(h ledger.Holding) bool { return h.FailedFree != nil && h.FailedFree.Site == free.Site }
	return free.First == nil && n.verdict.Has(verdict.Leak) && slices.ContainsFunc(n.verdict.Leaks, causedBy)
}
