package goruntime

import (
	"runtime/metrics"
	"slices"
)

// Package metrics may drop any of these in a new Go.
var (
	queuedMetrics = []string{"/gc/finalizers/queued:finalizers", "/gc/cleanups/queued:cleanups"}
	doneMetrics   = []string{"/gc/finalizers/executed:finalizers", "/gc/cleanups/executed:cleanups"}
	activeMetrics = []string{
		"/sched/goroutines/running:goroutines",
		"/sched/goroutines/runnable:goroutines",
		"/sched/goroutines/not-in-go:goroutines",
	}
)

// FinalizerCounts is that the runtime says how many finalizers and cleanups have been queued, and how many have run.
var FinalizerCounts = &Assumption{
	Name:     "the runtime's counts of finalizers and cleanups",
	Cost:     "what is still alive after a check may be waiting for one, and cannot be measured",
	selfTest: func() bool { return haveMetrics(slices.Concat(queuedMetrics, doneMetrics)) },
}

// GoroutineCounts is that the runtime says how many goroutines are busy.
var GoroutineCounts = &Assumption{
	Name:     "the runtime's counts of goroutines",
	selfTest: func() bool { return haveMetrics(activeMetrics) },
}

// CountFinalizers returns how many finalizers and cleanups have been queued and how many have run, or zeros.
func CountFinalizers() (queued, done uint64) {
	if !FinalizerCounts.Holds() {
		return 0, 0
	}
	return sumMetrics(queuedMetrics), sumMetrics(doneMetrics)
}

// OthersIdle reports whether the caller is known to be the only goroutine that has anything to do.
func OthersIdle() bool { return GoroutineCounts.Holds() && sumMetrics(activeMetrics) <= 1 }

func haveMetrics(names []string) bool {
	return !slices.ContainsFunc(readMetrics(names), func(s metrics.Sample) bool {
		return s.Value.Kind() != metrics.KindUint64
	})
}

func sumMetrics(names []string) (total uint64) {
	for _, s := range readMetrics(names) {
		total += s.Value.Uint64()
	}
	return total
}

func readMetrics(names []string) []metrics.Sample {
	samples := make([]metrics.Sample, len(names))
	for i, name := range names {
		samples[i].Name = name
	}
	metrics.Read(samples)
	return samples
}
