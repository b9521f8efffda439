package ledger

// Held is the live bytes on a device, by how the driver accounts for them.
type Held struct {
	Direct, Pooled, Graphed int64
	Graphs                  int // the number of Graphed entries
}

// Host stands for pinned host memory where a device is asked for.
const Host = -1

// tally adds an entry, or with a sign of -1 takes it away.
func (l *Ledger) tally(e *entry, sign int) {
	at := 0
	if e.kind.OnDevice() {
		at = int(e.device) - Host
	}
	for len(l.held) <= at {
		l.held = append(l.held, Held{})
	}
	switch held, bytes := &l.held[at], int64(sign)*e.size; e.kind {
	case Pooled:
		held.Pooled += bytes
	case Graphed:
		held.Graphed, held.Graphs = held.Graphed+bytes, held.Graphs+sign
	case HostPooled, Block, HostBlock:
	default:
		held.Direct += bytes
	}
}

// Held returns what is live on a device, or on the Host.
func (l *Ledger) Held(device int) Held {
	l.mu.Lock()
	defer l.mu.Unlock()
	if at := device - Host; at < len(l.held) {
		return l.held[at]
	}
	return Held{}
}

// Allocation is a live entry that the driver can be asked about.
type Allocation struct {
	Address, Context uintptr
	Tick             uint64
	Kind             Kind
}

// Allocations returns the linear device memory that a scope has yet to judge.
func (l *Ledger) Allocations(s *Scope) (all []Allocation) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for e := range s.entriesOf {
		if kindTable[e.kind].space == Plain && e.kind.OnDevice() && !e.torn && !e.noted() && !e.keptFor(s) {
			all = append(all, Allocation{e.id, e.context, e.born, e.kind})
		}
	}
	return all
}
