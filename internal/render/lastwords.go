package render

import (
	"fmt"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/stack"
)

// Refusal says what Headroom has refused in a test.
func Refusal(test string, r ledger.Refusal) string {
	return fmt.Sprintf("%s in %s refused %s", headroomOption(r.By), Line(test), refused(r))
}

// Injection says which allocation FailEachAlloc has failed in a test.
func Injection(test string, nth, count int, a outcome.Allocation) string {
	return fmt.Sprintf("FailEachAlloc in %s failed allocation %d of %d (%s at %s)",
		Line(test), nth, count, a.Site.API, Where(a.Site))
}

// DiedAfter is the last words of a process that has died after a Refusal or an Injection.
func DiedAfter(refusal string, site *stack.Site) string {
	return fmt.Sprintf("gpumem: this crash or exit came after %s\n  the allocation that failed: %s\n"+
		"  If that is the cause, handle its error, or keep the code from asking for more than is free.",
		refusal, stackOnOneLine(site))
}

// MayDieOf is DiedAfter for a process that may well live.
func MayDieOf(refusal string, site *stack.Site) string {
	return fmt.Sprintf("gpumem: in case the process dies of it: %s\n  the allocation that failed: %s",
		refusal, stackOnOneLine(site))
}
