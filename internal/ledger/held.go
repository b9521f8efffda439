package ledger

import (
	"iter"
	"slices"

	"github.com/gpumem/gpumem/internal/known"
)

// Held is the live bytes on a device, by how the driver accounts for them.
type Held struct {
	Direct, Pooled, Graphed int64
	Graphs                  int   // the number of Graphed entries
	Code                    int64 // the size of the lazily loaded code, which only hints at what that takes
}

// Host stands for pinned host memory where a device is asked for.
const Host = -1

// addHeld adds an entry, or with a sign of -1 takes it away.
func (l *Ledger) addHeld(e *entry, sign int) {
	device := Host
	if e.kind.OnDevice() || e.kind == Code {
		device = int(e.device)
	}
	for len(l.held) <= device-Host {
		l.held = append(l.held, Held{})
	}
	held, bytes := &l.held[device-Host], int64(sign)*e.size
	switch e.kind {
	case Pooled:
		held.Pooled += bytes
	case Graphed:
		held.Graphed += bytes
		held.Graphs += sign
	case Code:
		held.Code += bytes
	case HostPooled, Block, Scratch, HostBlock:
		// These lie in a pool's memory, and no counter is compared with them.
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
	Device           int
	Tick             uint64
	Kind             Kind
}

func allocationOf(e *entry) Allocation {
	return Allocation{e.id, e.context, int(e.device), e.tick, e.kind}
}

// Allocations returns the linear device memory that a scope has yet to judge.
func (l *Ledger) Allocations(s *Scope) (all []Allocation) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for e := range s.unjudged {
		isLinear := e.kind.space() == Plain && e.kind.OnDevice()
		if isLinear && e.isWorthReclaiming(s) {
			all = append(all, allocationOf(e))
		}
	}
	return all
}

// Live returns everything that the process holds, less lazily loaded code, and
// the slabs of pools that report their blocks.
func (l *Ledger) Live() []Holding {
	l.mu.Lock()
	var all grouper
	for e := range l.indexed {
		if e.use != known.Code && !l.blocksStandFor(e) {
			all.addWhole(e)
		}
	}
	l.mu.Unlock()
	return Alike(all.holdings())
}

// indexed yields every entry that a free could still settle.
func (l *Ledger) indexed(yield func(*entry) bool) {
	lists := []iter.Seq[*entry]{l.blocks.all}
	for space := range l.live {
		lists = append(lists, l.live[space].all)
	}
	for _, blocks := range l.doubled {
		lists = append(lists, slices.Values(blocks))
	}
	for _, list := range lists {
		for e := range list {
			if !yield(e) {
				return
			}
		}
	}
}
