package gpumemtest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/device"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/measure"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/stack"
)

// Snapshot is what the whole process holds at one moment. It is plain data.
type Snapshot struct {
	Method    Method
	Simulated bool
	Observed  bool          // the process has used a CUDA context
	Devices   []DeviceState // by ordinal
}

// DeviceState is one device in a Snapshot. A figure that is not to be had is 0.
type DeviceState struct {
	Name                   string
	Used, Total            Bytes // of the device, by all processes
	Process                Bytes // this process's share, with its contexts
	PoolUsed, PoolReserved Bytes // of the driver's pools for async allocations

	Live   []Holding // with the Ledger
	Gauged Bytes     // with the Gauge: Process, less idle pool memory and kernel stacks
}

// TakeSnapshot waits for the device and returns what the process holds. It reclaims nothing.
func TakeSnapshot(t testing.TB) Snapshot {
	t.Helper()
	survey, err := measure.TakeSurvey()
	if err == nil && survey.Unsure != nil && !errors.Is(survey.Unsure, device.ErrNoContext) {
		err = unmeasured(survey.Unsure.Error())
	}
	if err != nil {
		device.Stop(t, err)
		return Snapshot{}
	}
	s := Snapshot{Simulated: survey.Simulated, Observed: survey.Unsure == nil}
	s.Method, _ = methodOf(survey.Traced)
	for _, d := range survey.Devices {
		s.Devices = append(s.Devices, DeviceState{
			Name: d.Name, Used: Bytes(d.Used), Total: Bytes(d.Total), Process: Bytes(d.Process),
			PoolUsed: Bytes(d.Pools.Used), PoolReserved: Bytes(d.Reserved), Gauged: Bytes(d.Held),
		})
	}
	for _, h := range survey.Live {
		s.Devices[h.Device].Live = append(s.Devices[h.Device].Live, newHolding(h))
	}
	return s
}

// Diff returns "" if the process holds the same in both snapshots, and otherwise what came
// and went, by call site. Other processes make no difference. For snapshots that prove
// nothing, such as a zero one, it says why.
func Diff(before, after Snapshot) string {
	if why := incomparable(before, after); why != "" {
		return "gpumem: could not measure: " + why
	}
	changes := render.Changes(before.rows(), after.rows())
	lines, changed := render.Table(changes), len(changes) > 0
	for i, was := range before.Devices {
		is := after.Devices[i]
		var moves []string
		for _, figure := range []struct {
			name    string
			was, is Bytes
		}{
			{"gauged memory", was.Gauged, is.Gauged},
			{"this process", was.Process, is.Process},
			{"reserved by pools", was.PoolReserved, is.PoolReserved},
			{"all processes", was.Used, is.Used},
		} {
			if figure.was != figure.is {
				moves = append(moves, fmt.Sprintf("%s %v -> %v", figure.name, figure.was, figure.is))
			}
		}
		if changed = changed || was.Gauged != is.Gauged; len(moves) > 0 {
			lines = append(lines, fmt.Sprintf("  device %d (%s): %s", i, is.Name, strings.Join(moves, "; ")))
		}
	}
	if !changed {
		return ""
	}
	headline := "gpumem: the process holds more (+) or less (-) than before" + simulatedMark(after.Simulated)
	return headline + "\n" + strings.Join(lines, "\n") + "\n  Free what was added, or call Reclaim before each snapshot if finalizers free it."
}

func incomparable(a, b Snapshot) string {
	switch {
	case len(a.Devices) == 0 || len(b.Devices) == 0 || a.Method == "":
		return "a snapshot is empty; take both with TakeSnapshot"
	case a.Method != b.Method, a.Simulated != b.Simulated,
		!slices.EqualFunc(a.Devices, b.Devices, func(a, b DeviceState) bool { return a.Name == b.Name }):
		return "the snapshots come from different devices or methods; take both in one process"
	case !a.Observed && !b.Observed:
		return device.ErrNoContext.Error()
	}
	return ""
}

func (s Snapshot) rows() (rows []render.Row) {
	for ordinal, d := range s.Devices {
		for _, h := range d.Live {
			row := render.Row{Amount: ledger.Amount{Count: h.Count, Bytes: int64(h.Bytes)}, API: h.API}
			if len(s.Devices) > 1 {
				row.Remarks = []string{fmt.Sprintf("on device %d", ordinal)}
			}
			if h.Bytes == 0 {
				row.Handle = h.Kind
			}
			for _, f := range h.Stack {
				row.Frames = append(row.Frames, stack.Frame(f))
			}
			rows = append(rows, row)
		}
	}
	return rows
}
