package reclaim

import (
	"runtime/metrics"
	"slices"
)

var (
	queuedMetrics = []string{"/gc/finalizers/queued:finalizers", "/gc/cleanups/queued:cleanups"}
	doneMetrics   = []string{"/gc/finalizers/executed:finalizers", "/gc/cleanups/executed:cleanups"}
	activeMetrics = []string{"/sched/goroutines/running:goroutines", "/sched/goroutines/runnable:goroutines", "/sched/goroutines/not-in-go:goroutines"}
)

func finalizers() (queued, done uint64) { return sum(queuedMetrics), sum(doneMetrics) }

func othersIdle() bool { return sum(activeMetrics) <= 1 }

// sum may be called only if SelfTest has found every metric.
func sum(names []string) (total uint64) {
	for _, s := range read(names) {
		total += s.Value.Uint64()
	}
	return total
}

func read(names []string) []metrics.Sample {
	samples := make([]metrics.Sample, len(names))
	for i, name := range names {
		samples[i].Name = name
	}
	metrics.Read(samples)
	return samples
}

// SelfTest returns the metrics that reclaim needs and this runtime lacks.
func SelfTest() (missing []string) {
	for _, s := range read(slices.Concat(queuedMetrics, doneMetrics, activeMetrics)) {
		if s.Value.Kind() != metrics.KindUint64 {
			missing = append(missing, "the metric "+s.Name)
		}
	}
	return missing
}
