package ledger

import "github.com/gpumem/gpumem/internal/stack"

// If the driver refuses a second free of something, the note names the first. So the latest are remembered.

// maxReleases is how far back a first free is found.
const maxReleases = 4096

// releases is a ring of the program's latest frees.
type releases struct {
	count uint
	slots [maxReleases]release
}

type release struct {
	id   uintptr
	site *stack.Site
	kind Kind
}

func (r *releases) add(site *stack.Site, kind Kind, id uintptr) {
	r.count++
	r.slots[r.count%maxReleases] = release{id, site, kind}
}

// Release is Free and NoteRelease, under one lock. It fills in freed if there is an entry.
func (l *Ledger) Release(c *Call, kind Kind, id uintptr, freed *Freed) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.releases.add(c.Site, kind, id)
	if e := l.takeEntry(kind, id, c.Tick); e != nil {
		freed.setTo(e)
		l.settle(e, c.Root)
	}
}

// NoteRelease remembers the site of a call that has ended something, for LastRelease.
func (l *Ledger) NoteRelease(site *stack.Site, kind Kind, id uintptr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.releases.add(site, kind, id)
}

// LastRelease returns the site of the latest call that ended the same thing, or nil.
func (l *Ledger) LastRelease(kind Kind, id uintptr) *stack.Site {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := &l.releases
	for back := range min(r.count, maxReleases) {
		if slot := &r.slots[(r.count-back)%maxReleases]; slot.id == id && slot.kind == kind {
			return slot.site
		}
	}
	return nil
}
