package ledger

// places indexes memory, and apart from it the reserved ranges that virtual memory lies in.
type places struct {
	memory, reserved ranges
	hookedBlocks     ranges          // a user's pool may cut its blocks out of these
	placed           map[*entry]span // entries whose id is not their address, or that have no size
}

func (l *Ledger) indexOf(e *entry) *ranges {
	if e.kind == AddressRange {
		return &l.reserved
	}
	return &l.memory
}

func spanOf(e *entry) span { return span{e.id, e.id + uintptr(e.size), e, e.seq} }

func (l *Ledger) placeOf(e *entry) span {
	if s, isPlaced := l.placed[e]; isPlaced {
		return s
	}
	return spanOf(e)
}

// Place says where virtual memory is mapped, or how long a reserved range is.
func (l *Ledger) Place(kind Kind, id, address, size uintptr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.find(kind, id); e != nil {
		r, at := l.indexOf(e), span{address, address + size, e, e.seq}
		old, wasPlaced := l.placed[e]
		if wasPlaced {
			r.remove(old)
		}
		l.placed[e] = at
		r.add(at)
	}
}

// overlapping calls f for each of the driver's entries in a range of addresses.
func (l *Ledger) overlapping(start, end uintptr, f func(*entry)) {
	if !l.memory.built {
		l.buildRanges()
	}
	l.memory.overlapping(start, end, f)
	l.reserved.overlapping(start, end, f)
}

// slabsAt is overlapping for a block of a user's pool, which may lie in a block of a library's.
func (l *Ledger) slabsAt(start, end uintptr, f func(*entry)) {
	l.overlapping(start, end, f)
	if len(l.hookedLayers) == 0 {
		return
	}
	if !l.hookedBlocks.built {
		l.hookedBlocks.built = true
		for e := range l.blocks.all {
			if l.hookedLayers[e.layer] {
				l.hookedBlocks.add(spanOf(e))
			}
		}
	}
	l.hookedBlocks.overlapping(start, end, f)
}

func (l *Ledger) buildRanges() {
	l.memory.built, l.reserved.built = true, true
	for _, space := range [...]Kind{Plain, Registered} {
		for e := range l.live[space].all {
			l.memory.add(spanOf(e))
		}
	}
	for e, s := range l.placed {
		l.indexOf(e).add(s)
	}
}

// MemoryAt returns the driver's allocation that holds an address, if that is the ledger's.
func (l *Ledger) MemoryAt(address uintptr) (a Allocation, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.overlapping(address, address+1, func(e *entry) {
		if !e.kind.IsHandle() {
			a, found = allocationOf(e), true
		}
	})
	return a, found
}
