//go:build linux && cgo

package gauge

import (
	"os"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/simcuda"
)

// onSecondDevice is an NVML that lists one process on the simulator's device 1.
type onSecondDevice struct {
	cuda.Monitor
	pid int
}

func (m onSecondDevice) Processes(uuid string) ([]cuda.Process, error) {
	if !strings.HasPrefix(uuid, "a1") {
		return nil, nil
	}
	return []cuda.Process{{PID: m.pid, Bytes: 1 << 30}}, nil
}

func TestContextThatCannotBeFoundIsADoubt(t *testing.T) {
	driver, err := cuda.Init(cuda.FromLookup(simcuda.Lookup()))
	if err != nil {
		t.Fatal(err)
	}
	read := func(pid int) levels {
		readings, fault := New(driver, nil, cuda.NewMeter(driver, onSecondDevice{pid: pid}), nil).readLevels()
		if fault != nil {
			t.Fatal(fault)
		}
		return readings
	}
	if ours := read(os.Getpid()); len(ours) != 1 || !ours[1].doubt.Is(doubt.ContextUnfound) {
		t.Errorf("with memory on device 1 the readings are %v", ours)
	}
	if theirs := read(os.Getpid() + 1); len(theirs) != 0 {
		t.Errorf("with no memory anywhere the readings are %v", theirs)
	}
}
