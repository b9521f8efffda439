package cudatest

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"testing"
)

const neighbourVariable = "CUDATEST_NEIGHBOUR"

// Neighbour starts another process on the same GPU. Each call of hold makes it give up what
// it holds and take this many bytes. The test must call Neighbour before it does anything else.
func Neighbour(t *testing.T) (hold func(bytes uintptr)) {
	t.Helper()
	OpenBare(t)
	if os.Getenv(neighbourVariable) != "" {
		obey(Open(t))
		t.SkipNow()
	}
	cmd := Command(context.Background(), t, Want{Env: []string{neighbourVariable + "=1"}})
	orders, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	answers := bufio.NewScanner(stdout)
	t.Cleanup(func() {
		_ = orders.Close() // Wait tells how that went
		for answers.Scan() {
		}
		if err := cmd.Wait(); err != nil {
			t.Errorf("the other process: %v", err)
		}
	})
	hold = func(bytes uintptr) {
		_, _ = fmt.Fprintln(orders, uint64(bytes)) // if it is gone, no answer comes
		for answers.Scan() {
			if answers.Text() == "held" {
				return
			}
		}
		t.Error("the other process ended early")
	}
	hold(0)
	return hold
}

func obey(g *GPU) {
	var held, bytes uintptr
	for {
		if _, err := fmt.Scan(&bytes); err != nil {
			return
		}
		g.Free(held)
		held = 0
		if bytes > 0 {
			held = g.Alloc(bytes)
		}
		fmt.Println("held")
	}
}
