//go:build cuda

package gorgonia

import (
	"time"

	"gorgonia.org/cu"
)

var patience = 10 * time.Second

// Flush returns a hook for gpumemtest.ReclaimWith that waits until the goroutine in
// batched.Run has made every queued call. If none does for 10 s, the hook panics, which
// fails the check. Code that calls DoWork itself passes batched.DoWork as the hook instead.
func Flush(batched *cu.BatchedContext) func() {
	return func() {
		done := make(chan struct{})
		go func() {
			defer close(done)
			// The channel holds one signal, so the third gets in once the worker has finished with the first.
			for range 3 {
				batched.Signal()
			}
		}()
		select {
		case <-done:
			return
		case <-time.After(patience):
		}
		for {
			select {
			case <-batched.WorkAvailable(): // lets our goroutine end
			case <-done:
				panic("no goroutine is serving the BatchedContext; start its Run, or use ReclaimWith(batched.DoWork)")
			}
		}
	}
}
