package gpumemtest

import (
	"slices"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/stack"
)

// Snapshot is what the whole process holds at one moment. It is plain data.
type Snapshot struct {
	Method    Method
	Simulated bool
	Observed  bool          // the process has used a CUDA context
	Missed    int           // how often the trace is known to have missed something so far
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
	taken, err := check.TakeSnapshot()
	if err == nil && !taken.Doubt.Is(doubt.NoContext) {
		err = render.Unavailable(taken.Doubt)
	}
	if err != nil {
		check.Stop(t, err)
		return Snapshot{}
	}
	s := Snapshot{Simulated: taken.Simulated, Observed: taken.Doubt == nil, Method: Ledger, Missed: taken.Missed}
	if taken.Gauged != nil {
		s.Method = Gauge
	}
	for i, d := range taken.Devices {
		s.Devices = append(s.Devices, DeviceState{
			Name: d.Name, Used: Bytes(d.Used), Total: Bytes(d.Total), Process: Bytes(d.Process()),
			PoolUsed: Bytes(d.PoolUsed), PoolReserved: Bytes(d.PoolReserved), Gauged: Bytes(taken.Gauged[i]),
		})
	}
	for _, h := range taken.Live {
		s.Devices[h.Device].Live = append(s.Devices[h.Device].Live, newHolding(h))
	}
	return s
}

// Diff returns "" if the process holds the same in both snapshots, and otherwise what came
// and went, by call site. Other processes make no difference. For snapshots that prove
// nothing, such as a zero one, it says why.
func Diff(before, after Snapshot) string {
	if why := incomparable(before, after); why != nil {
		return render.Error(render.Unavailable(why), false)
	}
	diff := render.Diff(before.rows(), after.rows(), before.counters(), after.counters(), after.Simulated)
	if before.Missed != after.Missed {
		missed := render.Error(render.Unavailable(doubt.Of(doubt.SnapshotsBlind)), false)
		return strings.TrimSpace(diff + "\n" + missed)
	}
	return diff
}

func incomparable(a, b Snapshot) *doubt.Doubt {
	sameDevices := slices.EqualFunc(a.Devices, b.Devices, func(a, b DeviceState) bool { return a.Name == b.Name })
	switch {
	case len(a.Devices) == 0 || len(b.Devices) == 0 || a.Method == "":
		return doubt.Of(doubt.SnapshotEmpty)
	case a.Method != b.Method, a.Simulated != b.Simulated, !sameDevices:
		return doubt.Of(doubt.SnapshotsDiffer)
	case !a.Observed && !b.Observed:
		return doubt.Of(doubt.NoContext)
	}
	return nil
}

func (s Snapshot) counters() (all []render.Counters) {
	for _, d := range s.Devices {
		all = append(all, render.Counters{
			Name: d.Name, Gauged: int64(d.Gauged), Process: int64(d.Process),
			PoolReserved: int64(d.PoolReserved), Used: int64(d.Used),
		})
	}
	return all
}

func (s Snapshot) rows() (rows []render.Row) {
	for ordinal, d := range s.Devices {
		for _, h := range d.Live {
			row := render.Row{Amount: ledger.Amount{Count: h.Count, Bytes: int64(h.Bytes)}, API: h.API}
			if len(s.Devices) > 1 {
				row.Remarks = []string{render.OnDevice(ordinal)}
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
