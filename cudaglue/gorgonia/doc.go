// Package gorgonia adapts gorgonia.org/cu for gpumemtest. Like gorgonia, it needs
// the build tag cuda and the headers of CUDA 12.
//
// Plain calls such as cu.MemAlloc need no adapter. A cu.Ctx makes its calls on a worker
// goroutine, so use Wrap to get your own line in a report. A cu.BatchedContext only
// queues its frees, so give Flush to gpumemtest.ReclaimWith.
package gorgonia
