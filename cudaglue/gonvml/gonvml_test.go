//go:build nvml

package gonvml

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/reclaim"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestMain(m *testing.M) { cudatest.Main(m) }

func TestOrdinalGoesByUUID(t *testing.T) {
	g := cudatest.Open(t)
	named := func(uuid string) nvml.Device {
		return &mock.Device{GetUUIDFunc: func() (string, nvml.Return) { return uuid, nvml.SUCCESS }}
	}
	last := g.Driver.Devices - 1
	if ordinal, err := Ordinal(named("GPU-" + g.Driver.UUID(last))); ordinal != last || err != nil {
		t.Errorf("got %d and %v", ordinal, err)
	}
	_, err := Ordinal(named("GPU-hidden"))
	cudatest.Contains(t, fmt.Sprint(err), "CUDA_VISIBLE_DEVICES")
}

func TestDescendantsAreCountedOrDoubtedButNeverZero(t *testing.T) {
	cudatest.Open(t)
	child := exec.CommandContext(t.Context(), "sleep", "60")
	cudatest.Must(0, child.Start())
	t.Cleanup(func() { _ = child.Wait() }) // it has been killed
	pid := uint32(child.Process.Pid)
	self := nvml.ProcessInfo{Pid: uint32(os.Getpid())}
	stranger := nvml.ProcessInfo{Pid: 1, UsedGpuMemory: 9}
	for says, c := range map[string]struct {
		users  []nvml.ProcessInfo
		result nvml.Return
	}{
		"grew by 7":             {users: []nvml.ProcessInfo{stranger, {Pid: pid, UsedGpuMemory: 7}}},
		"<nil> <nil>":           {users: []nvml.ProcessInfo{stranger, self}},
		"has no figure":         {users: []nvml.ProcessInfo{{Pid: pid, UsedGpuMemory: cuda.NVMLUnknown}}},
		"may be the host's":     {users: []nvml.ProcessInfo{stranger}},
		"it may list none":      {},
		"not list the device's": {result: nvml.ERROR_NOT_SUPPORTED},
	} {
		users := []nvml.ProcessInfo{self}
		var result nvml.Return
		list := func() ([]nvml.ProcessInfo, nvml.Return) { return users, result }
		d := &mock.Device{GetComputeRunningProcessesFunc: list}
		runners := gpumemtest.Counter("runners", Descendants(d))
		r, err := gpumemtest.Measure(func() { users, result = c.users, c.result }, runners, gpumemtest.Grace(0))
		cudatest.Contains(t, fmt.Sprint(r.Err(), err), says)
		if err != nil && (r.Err() != nil || !errors.Is(err, gpumemtest.ErrUnavailable)) {
			t.Errorf("%s: got %v and %v, want only a doubt", says, r.Err(), err)
		}
	}
}

func TestOrphanStillCounts(t *testing.T) {
	var users []nvml.ProcessInfo
	list := func() ([]nvml.ProcessInfo, nvml.Return) { return users, nvml.SUCCESS }
	read := Descendants(&mock.Device{GetComputeRunningProcessesFunc: list})
	shell := exec.CommandContext(t.Context(), "/bin/sh", "-c", "/bin/sleep 60 >/dev/null 2>&1 & echo $!")
	shell.Env, shell.SysProcAttr = []string{}, &syscall.SysProcAttr{Setsid: true}
	output := cudatest.Must(shell.Output())
	orphan := cudatest.Must(strconv.Atoi(strings.TrimSpace(string(output))))
	defer func() { cudatest.Must(0, syscall.Kill(orphan, syscall.SIGKILL)) }()

	users = []nvml.ProcessInfo{{Pid: uint32(orphan), UsedGpuMemory: 7}, {Pid: uint32(os.Getppid()), UsedGpuMemory: 9}}
	if held := read(); held != 7 {
		t.Errorf("the descendants hold %d B, want 7", held)
	}
}

func TestMarksNest(t *testing.T) {
	for _, inherited := range []uint64{1 << 62, 3 << 40} {
		parent := cudatest.Must(markWithin(inherited))
		child := cudatest.Must(markWithin(parent.limit))
		if !parent.covers(parent.limit) || !parent.covers(child.limit) || !parent.covers(child.limit-child.width+1) {
			t.Errorf("%x does not cover %x", parent, child)
		}
		if parent.covers(inherited) || child.covers(parent.limit) || parent.covers(parent.limit-parent.width) {
			t.Errorf("%x or %x covers a stranger", parent, child)
		}
	}
	if m, err := markWithin(0); err == nil {
		t.Errorf("a limit of 0 has room for %x", m)
	}
}

func TestZombieIsNoDescendant(t *testing.T) {
	child := exec.CommandContext(t.Context(), "true")
	cudatest.Must(0, child.Start())
	defer func() { cudatest.Must(0, child.Wait()) }()
	isGone := func() bool { return !slices.Contains(cudatest.Must(descendants()), child.Process.Pid) }
	if !reclaim.Await(time.Minute, isGone) {
		t.Error("it would make an empty list a doubt")
	}
}
