//go:build linux && cgo

package cuda_test

import (
	"runtime"
	"syscall"
	"testing"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// The C library stands in for a driver that hangs: its read returns when the test closes the pipe.
func TestLateReplyIsNotTakenForAnotherRequests(t *testing.T) {
	cudatest.Child(t, cudatest.Want{Status: "PASS"}, func(t *testing.T) {
		libc := &cuda.Driver{Library: cudatest.Must(cuda.Open("libc.so.6"))}
		var pipe [2]int
		cudatest.Must(0, syscall.Pipe(pipe[:]))
		_, hung := libc.OnHelper(0, "read", uintptr(pipe[0]), cuda.Out, 1)
		_, meanwhile := libc.OnHelper(0, "abs", 1)
		if hung != cuda.NotSupported || meanwhile != cuda.NotSupported {
			t.Fatalf("a helper that hangs gave %d and %d", hung, meanwhile)
		}
		cudatest.Must(0, syscall.Close(pipe[1]))
		for n := 2; n < 100; {
			_, got := libc.OnHelper(0, "abs", uintptr(n))
			switch got {
			case n:
				n++
			case cuda.NotSupported: // it is still busy
				runtime.Gosched()
			default:
				t.Fatalf("abs(%d) is %d", n, got)
			}
		}
	})
}
