package survey

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/reclaim"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/simcuda"
)

// A supervisor adopts the orphans among its descendants, so all that the tests started stay beneath it.

// runner is a process that the tests started, and that holds GPU memory.
type runner struct {
	cuda.Process
	Command string
}

// runnerGrace is how long a runner gets that has been told to end.
const runnerGrace = 2 * time.Second

// findRunners adds a doubt to the result if it cannot tell. With wait, it gives them their grace.
func findRunners(d *check.Device, wait bool, r *result) (runners []runner) {
	var err error
	isSettled := func() bool {
		runners, err = runnersAmong(d, descendants(self.order.Supervisor))
		return len(runners) == 0 && err == nil || !wait
	}
	reclaim.Await(runnerGrace, isSettled)
	if err != nil {
		r.Doubts = append(r.Doubts, fmt.Sprintf("a process that the tests started is still running, "+
			"and may hold GPU memory: %v; end it before the tests do", err))
	}
	return runners
}

func runnersAmong(d *check.Device, pids []int) (runners []runner, err error) {
	if len(pids) == 0 {
		return nil, nil
	}
	var users []cuda.Process
	if d.Simulated {
		for _, pid := range pids {
			if held := simcuda.HeldBy(pid); held > 0 {
				users = append(users, cuda.Process{PID: pid, Bytes: held})
			}
		}
	} else {
		users, err = d.Meter.Processes()
	}
	for _, user := range users {
		if slices.Contains(pids, user.PID) {
			runners = append(runners, runner{user, commandLine(user.PID)})
		} else if !isAlive(user.PID) {
			err = fmt.Errorf("NVML lists process %d, which is not this machine's, as in some containers", user.PID)
		}
	}
	if len(runners) > 0 || !slices.ContainsFunc(pids, hasOpenedGPU) {
		err = nil
	}
	return runners, err
}

func (r runner) String() string {
	held := "GPU memory"
	if r.Bytes > 0 {
		held = render.About(r.Bytes) + " of GPU memory"
	}
	return fmt.Sprintf("process %d, which the tests started, still held %s when they ended: %s", r.PID, held, r.Command)
}

func commandLine(pid int) string {
	const longest = 200
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // it may have just ended
	words := bytes.ReplaceAll(text[:min(len(text), longest)], []byte{0}, []byte(" "))
	return render.Line(strings.TrimSpace(string(words)))
}

func hasOpenedGPU(pid int) bool {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // the pattern is valid
	return slices.ContainsFunc(files, func(file string) bool {
		target, _ := os.Readlink(file) // it may have been closed meanwhile
		return strings.HasPrefix(target, "/dev/nvidia")
	})
}
