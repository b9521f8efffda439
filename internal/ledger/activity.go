package ledger

import "slices"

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

// MaxLogged is the length past which a watching scope's log of launches stops growing.
const MaxLogged = 1024

// charge calls count for each scope that a call counts for, and doubt for each that it may count for.
func (l *Ledger) charge(c *Call, count, doubt func(*Scope)) ownership {
	o, warm := l.owner(c), false
	for s := range o.scope.outward {
		s.uses(c.Context)
		if warm = warm || s.warming; !warm && s.counts(c.Stream) {
			count(s)
		}
	}
	if o.claim == Nobodys {
		for s := range o.crowd.charged {
			doubt(s)
		}
	}
	return o
}

// Copy records one copy.
func (l *Ledger) Copy(c *Call, direction Direction, bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var crossing int64
	if direction != OnDevice {
		crossing = bytes
	}
	l.charge(c, func(s *Scope) {
		s.run.Copied += crossing
		s.streams.get(c.Stream).Copies[direction].add(bytes)
		if direction != OnDevice {
			s.site(c.Site).Copied.add(bytes)
		}
	}, func(s *Scope) { s.maybeRun.Copied += crossing })
}

// Launch records a kernel's launch, on its own or as part of a graph.
func (l *Ledger) Launch(c *Call, kernel *Kernel, dynamicShared int64, inGraph bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	o := l.charge(c, func(s *Scope) {
		row := s.kernels.get(kernel)
		row.Launches++
		row.Context = c.Context
		row.DynamicShared = max(row.DynamicShared, dynamicShared)
		if !slices.Contains(row.Streams, c.Stream) {
			row.Streams = append(row.Streams, c.Stream)
		}
		s.streams.get(c.Stream).Launches++
	}, func(*Scope) {})
	for _, s := range l.watching {
		if s.watched == nil {
			s.watched = map[uintptr]*Launches{}
		}
		log := s.watched[c.Context]
		if log == nil {
			log = &Launches{}
			s.watched[c.Context] = log
		}
		log.Unowned = log.Unowned || o.claim == Nobodys
		log.record(kernel, o.claim != Nobodys && o.scope.within(s), inGraph)
	}
}

// Launches is what ran in one context while a scope watched.
type Launches struct {
	Count       int       // of the scope's own
	Order       []*Kernel // the first MaxLogged of them
	Distinct    []*Kernel
	InGraph     bool    // some were part of a graph
	Foreign     bool    // others launched too
	Unowned     bool    // and some of those may have been the scope's
	ForeignHeap HeapUse // the most that the others' could do to the heap
}

func (l *Launches) record(kernel *Kernel, own, inGraph bool) {
	if !own {
		l.Foreign, l.ForeignHeap = true, max(l.ForeignHeap, kernel.Heap)
		return
	}
	l.InGraph = l.InGraph || inGraph
	if l.Count++; l.Count <= MaxLogged {
		l.Order = append(l.Order, kernel)
	}
	if !slices.Contains(l.Distinct, kernel) {
		l.Distinct = append(l.Distinct, kernel)
	}
}

// TakeLaunches returns a watching scope's logs by context, and starts them afresh.
func (l *Ledger) TakeLaunches(s *Scope) map[uintptr]*Launches {
	l.mu.Lock()
	defer l.mu.Unlock()
	logs := s.watched
	s.watched = nil
	return logs
}

// Blind records a call whose effect is not known: only its copies, or anything at all.
func (l *Ledger) Blind(c *Call, onlyCopies bool, why string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	blind := func(s *Scope) {
		if onlyCopies {
			s.result.BlindCopies = why
		} else {
			s.result.Blind = why
		}
	}
	o := l.charge(c, blind, blind)
	if o.scope != nil && !onlyCopies {
		blind(o.scope) // even if it is warming up, or counts only named streams
	}
}

// LoadedCode records code that CUDA loaded on demand and keeps.
func (l *Ledger) LoadedCode(c *Call, bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.charge(c, func(s *Scope) { s.result.LoadedCode.add(bytes) }, func(*Scope) {})
}

// StartedPrimary records the creation of a device's primary context.
func (l *Ledger) StartedPrimary(c *Call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.charge(c, func(s *Scope) {
		if !slices.Contains(s.result.Primaries, c.Device) {
			s.result.Primaries = append(s.result.Primaries, c.Device)
		}
	}, func(*Scope) {})
}
