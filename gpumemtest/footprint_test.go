package gpumemtest_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// near allows 5%, or one step of a pool.
func near(t *testing.T, what string, got, want gpumemtest.Bytes) {
	t.Helper()
	if slack := max(want/20, 32*MiB); got < want-slack || got > want+slack {
		t.Errorf("%s is %v, want about %v", what, got, want)
	}
}

func TestFootprint(t *testing.T) {
	pass, roomy := want{Status: "PASS", Then: cudatest.Show}, gpumemtest.MaxFootprint(4*GiB)
	gauged := want{Env: withoutCUPTI, Status: "SKIP", Says: []string{"MaxFootprint"}}
	children(t, map[string]scenario{
		"a spike counts": {pass, func(t *testing.T, g *cudatest.GPU) {
			spike := func() { g.Free(g.Alloc(256 * MiB)) }
			r := measure(t, spike, roomy)
			passes(t, r)
			equal(t, "the footprint", *r.Footprint, gpumemtest.Footprint{Peak: 256 * MiB})
			fails(t, measure(t, spike, gpumemtest.MaxFootprint(255*MiB)),
				"rose by 256 MiB; MaxFootprint is 255 MiB", "256 MiB asked for", "footprint_test.go")
			equal(t, "the footprint that nobody asked for", measure(t, spike).Footprint, nil)
		}},
		"pools count, whatever ran before": {pass, func(t *testing.T, g *cudatest.GPU) {
			stream, where, keepAll := g.Stream(), placement(g, 0), ^uint64(0)
			var pools []uintptr
			for range 8 {
				pools = append(pools, g.Make("cuMemPoolCreate", where))
				g.Call("cuMemPoolSetAttribute", pools[len(pools)-1], cuda.PoolKeep, cudatest.Ref(g, &keepAll))
			}
			for range 2 {
				r := measure(t, func() {
					for _, pool := range pools {
						g.Call("cuMemFreeAsync", g.Make("cuMemAllocFromPoolAsync", 32*MiB, pool, stream), stream)
					}
				}, gpumemtest.MaxFootprint(100*MiB), gpumemtest.MaxPeak(32*MiB))
				fails(t, r, "32 MiB asked for", "224 MiB idle or stranded")
				near(t, "the peak", r.Footprint.Peak, 256*MiB)
				near(t, "what was kept", r.Footprint.Kept, 0)
			}
		}},
		"hidden memory is named": {pass, func(t *testing.T, g *cudatest.GPU) {
			hide := func() { g.Source.Untraced(func() { g.Buffer(64 * MiB) }) }
			fails(t, measure(t, func() { hide(); g.Alloc(1) }), "leaked 1 B", "really grew by 6")
			r := measure(t, hide, gpumemtest.Warmup(1), gpumemtest.Runs(3))
			passes(t, r)
			notes(t, r, "grew by 192 MiB that nothing explains", "added 64 MiB, 64 MiB, 64 MiB", "does not level off")
			calls := 0
			r = measure(t, func() {
				calls++
				if calls == 1 {
					hide()
				}
			}, gpumemtest.Runs(4), gpumemtest.MaxFootprint(MiB))
			fails(t, r, "64 MiB unexplained", "levels off after run 1")
			omits(t, measure(t, func() { g.Buffer(64 * MiB) }, gpumemtest.Warmup(1)), "nothing explains")
		}},
		"another test is a doubt": {pass, func(t *testing.T, g *cudatest.GPU) {
			closeOther := openElsewhere(func() {}, roomy)
			g.Free(g.Alloc(1))
			other := closeOther()
			couldNotMeasure(t, other.err, "MaxFootprint: another test used the GPU")
			equal(t, "the footprint", other.Footprint, nil)
		}},
		"a free whose line is kept is still the test's own": {pass, func(t *testing.T, g *cudatest.GPU) {
			badFree := func() { _, _ = g.Try("cuMemFree_v2", 0x1234) }
			passes(t, measure(t, badFree, roomy, gpumemtest.OwnGoroutines()))
		}},
		"gauge mode is a doubt": {gauged, func(t *testing.T, _ *cudatest.GPU) {
			gpumemtest.Run(t, func() {}, roomy)
		}},
	})
}

func TestAnotherProcessMovesNoFootprint(t *testing.T) {
	hold := cudatest.Neighbour(t)
	g := cudatest.Open(t)
	g.Buffer(1)
	passes(t, measure(t, func() { hold(GiB); g.Free(g.Alloc(1)) }, gpumemtest.MaxFootprint(2*MiB)))
}

func TestChartDrawsTheFootprint(t *testing.T) {
	dir := t.TempDir()
	inspect := func(t *testing.T, output string) {
		charts := regexp.MustCompile(`\S+/gpumem\.svg`).FindAllString(output, -1)
		if len(charts) != 1 {
			t.Fatalf("the charts are %q", charts)
		}
		chart := string(cudatest.Must(os.ReadFile(charts[0])))
		cudatest.Contains(t, chart, "real memory rose by 64 MiB", "MaxFootprint 1 MiB")
	}
	flags := []string{"-test.artifacts", "-test.outputdir=" + dir}
	cudatest.Child(t, want{Flags: flags, Status: "FAIL", Then: inspect}, func(t *testing.T) {
		g := cudatest.Open(t)
		gpumemtest.Run(t, func() { g.Free(g.Alloc(64 * MiB)) }, gpumemtest.MaxFootprint(MiB))
	})
}
