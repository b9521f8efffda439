package verdict

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/render"
)

type judge struct {
	Verdict
	limits Limits
	*Outcome
	findings []string // a headline and its details, for each broken limit
	advice   []string
}

// Judge decides. A proven violation fails even if another limit could not be measured.
func Judge(limits Limits, outcome *Outcome) Verdict {
	j := &judge{limits: limits, Outcome: outcome}
	j.faults()
	switch {
	case j.Gauge != nil:
		j.gauge()
	case j.Unobserved != nil:
		j.unmeasured("", "%v", j.Unobserved)
	default:
		j.leaks()
		j.budgets()
		j.finalizers()
		j.heap()
		if j.Blind != "" {
			j.unmeasured("", "%s", j.Blind)
		}
		if limits.Traffic && j.TrafficError != nil {
			j.unmeasured("Traffic", "%v", j.TrafficError)
		}
	}
	j.counters()
	j.notes()
	if len(j.findings) > 0 {
		j.Failure = j.text()
	}
	return j.Verdict
}

func (j *judge) fail(headline string, details []string, advice string) {
	if j.Simulated && !strings.Contains(headline, "simulated") {
		headline += " (simulated)"
	}
	j.findings = append(append(j.findings, "gpumem: "+headline), details...)
	if !slices.Contains(j.advice, advice) {
		j.advice = append(j.advice, advice)
	}
}

func (j *judge) unmeasured(limit, format string, args ...any) {
	if limit != "" {
		format = limit + ": " + format
	}
	j.Unmeasured = append(j.Unmeasured, fmt.Sprintf(format, args...))
}

func (j *judge) text() string {
	var after []string
	if j.Gauge == nil && j.Total.Allocated.Count > 0 {
		after = append(after, fmt.Sprintf("allocated %s, peak %s", allocations(j.Total.Allocated), render.Bytes(j.Peak)))
	}
	after = append(after, slices.DeleteFunc(slices.Clone(j.Notes), func(note string) bool { return note == SimulatedNote })...)
	for _, why := range j.Unmeasured {
		after = append(after, "could not measure: "+why)
	}
	return strings.Join(j.findings, "\n") + "\n  " + strings.Join(append(after, j.advice...), "\n  ")
}

func allocations(a ledger.Amount) string {
	return render.Bytes(a.Bytes) + " in " + render.Count(a.Count, "allocation")
}

// on names devices, as in " on device 0 (NVIDIA H100)".
func (j *judge) on(devices map[int]bool) string {
	var names []string
	for _, device := range slices.Sorted(maps.Keys(devices)) {
		names = append(names, fmt.Sprintf("device %d (%s)", device, j.DeviceName(device)))
	}
	return " on " + render.List(names)
}

func (j *judge) faults() {
	for _, err := range j.Faults {
		advice := "Fix that, and run the test again."
		if cuda.Code(err) != 0 {
			advice = "Find the kernel or call at fault: compute-sanitizer names it."
		}
		j.fail(err.Error(), nil, advice)
	}
}

func (j *judge) counters() {
	for _, c := range j.Counters {
		if c.After > c.Before {
			j.fail(fmt.Sprintf("counter %q grew by %d, from %d to %d", c.Name, c.After-c.Before, c.Before, c.After), nil,
				"Give back what the block took from that library, or use Run with Warmup(1) if it takes it only once.")
		}
	}
}

func (j *judge) heap() {
	if j.HeapUnsure != nil {
		j.unmeasured("DeviceHeap", "%v", j.HeapUnsure)
	}
	for _, h := range j.Heaps {
		if h.Leaked == 0 {
			continue
		}
		details := []string{fmt.Sprintf("  the heap is %s, and about %s of it can still be allocated", render.Bytes(h.Size), render.About(h.Room))}
		if len(h.Suspects) > 0 {
			details = append(details, "  kernels that could have done it: "+kernelNames(h.Suspects))
		}
		details = append(details, "  no reclaim can get it back: only a kernel's free, or the end of the context")
		j.fail(fmt.Sprintf("leaked about %s of the in-kernel heap%s", render.About(h.Leaked), j.on(map[int]bool{h.Device: true})),
			details, "Match each malloc or new in the kernel with a free or delete.")
	}
}

func kernelNames(mangled []string) string {
	var names []string
	for _, name := range mangled {
		names = append(names, render.Line(render.Symbol(name)))
	}
	return render.List(names)
}
