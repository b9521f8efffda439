// Package cost holds the benchmarks of docs/performance.md, and the thinnest
// possible calls of the driver, so that no overhead of ours flatters a ratio.
package cost
