package verdict

import (
	"cmp"
	"fmt"

	"github.com/gpumem/gpumem/internal/meter"
	"github.com/gpumem/gpumem/internal/render"
)

func (j *judge) ledgerFix() string {
	if j.Gauge.Why == nil {
		return "unset GPUMEM_CUPTI=off"
	}
	return j.Gauge.Why.Error()
}

// gauge judges with counters, which show growth and nothing else.
func (j *judge) gauge() {
	g, l := j.Gauge, j.limits
	j.note("gauge mode: measured with %s, in steps of %s; for exact bytes and lines: %s",
		cmp.Or(g.Source, "counters"), render.Bytes(meter.Resolution), j.ledgerFix())
	var beyond []string
	for _, b := range j.allBudgets() {
		if b.limit != Unlimited {
			beyond = append(beyond, b.name)
		}
	}
	for _, option := range []struct {
		name  string
		asked bool
	}{{"allocations", l.OnlyCounts}, {"ExplicitFree", l.ExplicitFree}, {"DeviceHeap", l.DeviceHeap}, {"Traffic", l.Traffic}} {
		if option.asked {
			beyond = append(beyond, option.name)
		}
	}
	if len(beyond) > 0 {
		j.unmeasured(render.List(beyond), "counters do not show that: %s", j.ledgerFix())
	}
	if why := j.gaugeDoubt(); why != "" && !l.OnlyCounts {
		j.unmeasured("leaks", "%s; for the ledger: %s", why, j.ledgerFix())
		return
	}
	if j.Leaked = max(g.Net, 0); j.Leaked <= l.Leak || l.OnlyCounts {
		return
	}
	devices := map[int]bool{}
	for device, grown := range g.Growth {
		if grown > 0 {
			devices[device] = true
		}
	}
	headline := fmt.Sprintf("this process's memory grew by %s%s", render.Bytes(g.Net), j.on(devices))
	if l.Leak > 0 {
		headline += "; MaxLeak is " + render.Bytes(l.Leak)
	}
	j.fail(headline, nil, "Free it, or use Run with Warmup(1) if it is a cache, or code that CUDA loads once.")
}

// gaugeDoubt returns why the growth proves neither a leak nor its absence, or "".
func (j *judge) gaugeDoubt() string {
	g, l := j.Gauge, j.limits
	shrank := g.Net < 0
	for _, grown := range g.Growth {
		shrank = shrank || grown < 0
	}
	switch over := g.Net > l.Leak; {
	case g.Unsure != nil:
		return g.Unsure.Error()
	case j.Overlapped:
		return "another test's check was open at the same time, and counters cannot tell the two apart"
	case shrank && !over:
		return "the block freed older memory, which could hide a leak"
	case over && (len(l.Ignore) > 0 || l.OwnGoroutines || len(l.Streams) > 0):
		return fmt.Sprintf("memory grew by %s, and counters do not say whose it is", render.Bytes(g.Net))
	case l.Leak > 0 && g.Net > l.Leak-meter.Resolution && g.Net < l.Leak+meter.Resolution:
		return fmt.Sprintf("memory grew by %s, which is within one step of MaxLeak", render.Bytes(g.Net))
	}
	return ""
}
