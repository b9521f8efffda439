package render

import (
	"github.com/gpumem/gpumem/internal/outcome"
)

var stepNames = [outcome.Steps]string{
	outcome.Wait:       "waiting for the device",
	outcome.Hooks:      "ReclaimWith hooks",
	outcome.Collect:    "finalizers and cleanups",
	outcome.HooksAgain: "ReclaimWith hooks again",
	outcome.Trim:       "trimming pools and graph memory",
}

// Reclaimed is the log of a call of Reclaim.
func Reclaimed(r outcome.Reclaimed, total int64) string {
	lines := []string{"reclaimed " + Bytes(total)}
	for step, bytes := range r.Bytes {
		lines = append(lines, stepNames[step]+": "+Bytes(bytes))
	}
	if r.Pending != nil {
		lines = append(lines, Doubt(r.Pending))
	}
	if r.Simulated {
		lines = append(lines, simulatedNote)
	}
	return Log(lines)
}
