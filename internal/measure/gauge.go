package measure

import (
	"github.com/gpumem/gpumem/internal/device"
	"github.com/gpumem/gpumem/internal/meter"
	"github.com/gpumem/gpumem/internal/reclaim"
	"github.com/gpumem/gpumem/internal/verdict"
)

// gaugeRun is a session's state in gauge mode.
type gaugeRun struct {
	base    meter.Readings
	excused int64 // by inner scopes before base was read
	kept    int64
}

func (s *Session) startGauge() *gaugeRun {
	// Older garbage must go first: freed in mid-block, it would hide a leak.
	if readings, _ := s.device.Read(); len(readings) > 0 {
		reclaim.Collect(func() (bool, uint64) { return true, 0 })
	}
	base, fault := s.device.Read()
	s.fault(fault)
	return &gaugeRun{base: base}
}

func (s *Session) growth() (g *verdict.Gauge, now meter.Readings) {
	now, fault := s.device.Read()
	s.fault(fault)
	g = &verdict.Gauge{Why: s.device.Fallback, Kept: s.gauge.kept}
	if g.Growth, g.Unsure = meter.Growth(s.gauge.base, now); len(now)+len(s.gauge.base) == 0 {
		g.Unsure = device.ErrNoContext
	}
	if g.Unsure != nil {
		return g, now
	}
	g.Net = s.gauge.excused - s.device.Ledger.Excused(s.scope)
	for ordinal, grown := range g.Growth {
		g.Net, g.Source = g.Net+grown, now[ordinal].Source
	}
	return g, now
}

func (s *Session) gaugeLeft() bool {
	g, _ := s.growth()
	return g.Net > 0 || g.Unsure != nil
}

func (s *Session) endGaugeWarmup() {
	if s.gauge == nil {
		return
	}
	g, now := s.growth()
	s.device.Ledger.Excuse(s.scope, g.Net)
	s.gauge = &gaugeRun{base: now, excused: s.device.Ledger.Excused(s.scope), kept: g.Net}
}

func (s *Session) finishGauge(judged bool) {
	s.outcome.Gauge, _ = s.growth()
	if net := s.outcome.Gauge.Net; judged && net > 0 {
		s.device.Ledger.Excuse(s.scope, net)
	}
}
