package ledger

import (
	"slices"

	"github.com/gpumem/gpumem/internal/doubt"
)

// Direction is where a copy goes.
type Direction uint8

// Copies between two host buffers are not counted.
const (
	ToDevice Direction = iota
	ToHost
	OnDevice
)

// Kernel describes a kernel. Sizes are -1 if the driver did not tell.
type Kernel struct {
	Name   string // mangled
	Local  int64  // for each thread
	Shared int64  // static, for each block
	Heap   HeapUse
}

// HeapUse is whether a kernel can call malloc or free.
type HeapUse uint8

// The code of a context that is older than the trace was not seen.
const (
	NoHeap HeapUse = iota
	UnknownHeap
	UsesHeap
)

// charge calls count for each scope whose figures a call is part of.
func (l *Ledger) charge(c *Call, count func(*Scope)) ownership {
	o := l.owner(c)
	l.clock++
	inWarmup := false
	for s := range o.scope.outward {
		s.useContext(c.Context)
		inWarmup = inWarmup || s.warming
		if !inWarmup && s.countsStream(c.Stream, l.clock) {
			count(s)
		}
	}
	return o
}

// eachCandidate calls f for each running scope that shared work may be for, though it is not charged there.
// It looks at every scope, so it is for rare events.
func (l *Ledger) eachCandidate(o ownership, f func(*Scope)) {
	if o.group == nil {
		return
	}
	for _, s := range l.byLabel {
		if s.paused || o.scope.Within(s) {
			continue
		}
		if o.group.mayBe(s) || o.group.scope.Within(s) {
			f(s)
		}
	}
}

// Copy records one copy.
func (l *Ledger) Copy(c *Call, direction Direction, bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var crossing int64 // between host and device
	if direction != OnDevice {
		crossing = bytes
	}
	o := l.charge(c, func(s *Scope) {
		s.run.Copied += crossing
		s.streams.get(c.Stream).Copies[direction].add(bytes)
		if direction != OnDevice {
			s.siteRow(c.Site).Copied.add(bytes)
		}
	})
	if crossing > 0 && o.isUncertain() {
		l.tallyUncertain(o, Tally{Copied: crossing})
	}
}

// Launch records a kernel's launch, on its own or as part of a graph.
func (l *Ledger) Launch(c *Call, kernel *Kernel, dynamicShared int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.charge(c, func(s *Scope) {
		row := s.kernels.get(kernel)
		row.Launches++
		row.Context = c.Context
		row.DynamicShared = max(row.DynamicShared, dynamicShared)
		if !slices.Contains(row.Streams, c.Stream) {
			row.Streams = append(row.Streams, c.Stream)
		}
		s.streams.get(c.Stream).Launches++
	})
}

// Doubt records a call whose effect is not known: only its copies, or anything at all.
func (l *Ledger) Doubt(c *Call, onlyCopies bool, why *doubt.Doubt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	record := func(s *Scope) {
		if onlyCopies {
			s.usage.CopyDoubt = why
		} else {
			s.usage.Doubt = why
		}
	}
	o := l.charge(c, record)
	l.eachCandidate(o, record)
	if o.scope.isOpen() && !onlyCopies {
		record(o.scope) // even if it is warming up, or counts only named streams
	}
}

// StartedPrimary records the creation of a device's primary context.
func (l *Ledger) StartedPrimary(c *Call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.charge(c, func(s *Scope) {
		if !slices.Contains(s.usage.Primaries, c.Device) {
			s.usage.Primaries = append(s.usage.Primaries, c.Device)
		}
	})
}
