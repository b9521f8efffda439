package gpumemtest_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestDiffShowsBothDirections(t *testing.T) {
	g := cudatest.Open(t)
	goneLine := nextLine()
	gone := g.Alloc(2)
	before := gpumemtest.TakeSnapshot(t)
	g.Free(g.Alloc(64 * MiB))
	equal(t, "the diff", gpumemtest.Diff(before, gpumemtest.TakeSnapshot(t)), "")

	g.Free(gone)
	newLine := nextLine()
	g.Buffer(2)
	g.Stream()
	after := gpumemtest.TakeSnapshot(t)
	cudatest.Contains(t, gpumemtest.Diff(before, after), "+ 2 B", newLine, "- 2 B", goneLine, "+ 1 stream")
	cudatest.Contains(t, gpumemtest.Diff(after, before), "- 1 stream")

	back := throughJSON(t, after)
	equal(t, "the difference", cmp.Diff(after, back), "")
	back.Devices[0].Used += GiB
	equal(t, "the diff of device-wide movement", gpumemtest.Diff(after, back), "")
}

func TestSnapshotCarriesTheCounters(t *testing.T) {
	g := cudatest.Open(t)
	stream := g.Stream()
	before := gpumemtest.TakeSnapshot(t).Devices[0]
	g.Buffer(256 * MiB)
	defer g.Call("cuMemFreeAsync", g.Make("cuMemAllocAsync", MiB, stream), stream)
	after := gpumemtest.TakeSnapshot(t).Devices[0]
	equal(t, "the growth of PoolUsed", after.PoolUsed-before.PoolUsed, MiB)
	if after.Process-before.Process < 256*MiB || after.Used < after.Process || after.Total <= after.Used {
		t.Errorf("this process went from %v to %v, of %v used and %v in all",
			before.Process, after.Process, after.Used, after.Total)
	}
}

func TestDiffIsNeverEmptyWithoutEvidence(t *testing.T) {
	cudatest.Open(t)
	good := gpumemtest.TakeSnapshot(t)
	gauged, unobserved := good, good
	gauged.Method, unobserved.Observed = gpumemtest.Gauge, false
	for _, pair := range [][2]gpumemtest.Snapshot{{}, {good}, {1: good}, {good, gauged}, {unobserved, unobserved}} {
		cudatest.Contains(t, gpumemtest.Diff(pair[0], pair[1]), "could not measure")
	}
}

func TestSnapshotCreatesNoContext(t *testing.T) {
	cudatest.Child(t, want{Status: "PASS"}, func(t *testing.T) {
		before := gpumemtest.TakeSnapshot(t)
		equal(t, "Observed", gpumemtest.TakeSnapshot(t).Observed, false)
		cudatest.Open(t).Alloc(1)
		cudatest.Contains(t, gpumemtest.Diff(before, gpumemtest.TakeSnapshot(t)), "+ 1 B")
	})
}
