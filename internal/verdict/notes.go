package verdict

import (
	"fmt"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/render"
)

// SimulatedNote is the last note of every report from the simulator.
const SimulatedNote = "measured on the simulated device, which runs no kernel"

func (j *judge) note(format string, args ...any) {
	j.Notes = append(j.Notes, fmt.Sprintf(format, args...))
}

// Gap words the functions that CUPTI does not report.
func Gap(functions []string) string {
	return fmt.Sprintf("this CUPTI does not report %s; install one that is as new as the driver", render.List(functions))
}

// notes says what is no failure but explains where memory went.
func (j *judge) notes() {
	if j.Injected != nil {
		j.note("the allocation that failed: %s", render.Trail(j.Injected))
	}
	if len(j.Kept) > 0 {
		j.note("warm-up kept %v (%s): a one-time cost, not a leak", total(j.Kept), render.Where(j.Kept[0].Site))
	}
	if j.Gauge != nil && j.Gauge.Kept > 0 {
		j.note("warm-up kept %s: a one-time cost, not a leak", render.Bytes(j.Gauge.Kept))
	}
	for _, device := range j.Primaries {
		size := "a size that NVML does not give here"
		if bytes := j.PrimarySize[device]; bytes > 0 {
			size = "about " + render.About(bytes)
		}
		j.note("CUDA started device %d's primary context, of %s; not a leak", device, size)
	}
	if code := j.LoadedCode; code.Count > 0 {
		j.note("CUDA loaded %s of code on first use, in %s, and keeps it; not a leak", render.About(code.Bytes), render.Count(code.Count, "module"))
	}
	for _, s := range j.Stacks {
		j.note("launching %s made the driver grow each thread's stack from %s to %s, which takes about %s until the limit is lowered; not a leak",
			kernelNames([]string{s.Kernel}), render.Bytes(s.From), render.Bytes(s.To), render.About(s.Bytes))
	}
	if j.IdleInPools > 0 {
		j.note("the driver's pools hold %s idle for reuse, which Reclaim gives back; not a leak", render.Bytes(j.IdleInPools))
	}
	var heapUsers []string
	for _, k := range j.Kernels {
		if moved, ok := j.Traffic[k.Kernel]; ok {
			j.note("%s read %s from DRAM and wrote %s, in %s",
				kernelNames([]string{k.Name}), render.About(moved.Read), render.About(moved.Written), render.Count(k.Launches, "launch"))
		}
		if k.Heap == ledger.UsesHeap && !j.limits.DeviceHeap {
			heapUsers = append(heapUsers, k.Name)
		}
	}
	if len(heapUsers) > 0 {
		j.note("%s can use the in-kernel heap, which was not checked; DeviceHeap() checks it", kernelNames(heapUsers))
	}
	if j.BlindCopies != "" && j.limits.Copied == Unlimited {
		j.note("the counts of copies and launches may be wrong: %s", j.BlindCopies)
	}
	if len(j.Gaps) > 0 {
		j.note("%s", Gap(j.Gaps))
	}
	if j.NotWaited != nil {
		j.note("a kernel's error may show only later: %v", j.NotWaited)
	}
	if j.Pending != "" {
		j.note("%s", j.Pending)
	}
	if j.Simulated {
		j.Notes = append(j.Notes, SimulatedNote)
	}
}
