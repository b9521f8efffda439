package survey

import "slices"

// The command's exit statuses.
const (
	clean = iota
	findings
	misuse
	nothingMeasured
	interrupted = 130
)

// statusOf does not rely on failed alone, since a TestMain may drop the status.
func statusOf(results []result, failed bool) int {
	switch {
	case failed, slices.ContainsFunc(results, func(r result) bool { return r.fails() }):
		return findings
	case slices.ContainsFunc(results, func(r result) bool { return r.Measured && len(r.Doubts) == 0 }):
		return clean
	}
	return nothingMeasured
}
