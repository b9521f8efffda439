package goruntime

import (
	"sync"
	"sync/atomic"
)

// Labels get lost, and tests without a check have none. So who started whom
// is read from tracebacks, each of which ends with its goroutine's creator.

// Creators is that a traceback names the goroutine and the function that started it.
var Creators = &Assumption{
	Name: "the creator in a traceback",
	Cost: "a check cannot pass if another goroutine uses the GPU meanwhile",
	selfTest: func() bool {
		var function string
		var parent uint64
		onNewGoroutine(func() { function, parent = ownTraceback()[printedID()].creator() })
		return function == "sync.(*WaitGroup).Go" && parent == printedID()
	},
}

// Lineage is a goroutine and those that it descends from, as far as they are known.
type Lineage struct {
	ID     uint64
	Parent *Lineage
	IsTest bool // package testing started it, to run a test
}

// Within reports whether l is ancestor or descends from it. l may be nil.
func (l *Lineage) Within(ancestor *Lineage) bool {
	for l != nil && l.ID != ancestor.ID {
		l = l.Parent
	}
	return l != nil
}

// NearestTest returns l or its closest ancestor that runs a test, or nil. l may be nil.
func (l *Lineage) NearestTest() *Lineage {
	for l != nil && !l.IsTest {
		l = l.Parent
	}
	return l
}

// maxLineages is the number of goroutines at which what is known of them is dropped.
const maxLineages = 1 << 16

var lineages struct {
	sync.Mutex
	byID   map[uint64]*Lineage
	recent [509]atomic.Pointer[Lineage]
}

func recentSlot(id uint64) *atomic.Pointer[Lineage] {
	return &lineages.recent[id%uint64(len(lineages.recent))]
}

// CachedLineage returns a goroutine's lineage if FindLineage has found it lately, and else nil. It takes no lock.
func CachedLineage(id uint64) *Lineage {
	if l := recentSlot(id).Load(); l != nil && l.ID == id {
		return l
	}
	return nil
}

// FindLineage returns the lineage of the calling goroutine, whose id it is given, or nil if that cannot be had.
// It may stop the world, so the caller must not hold the ledger's lock, which every driver call takes.
func FindLineage(id uint64) *Lineage {
	if !Creators.Holds() {
		return nil
	}
	if l := CachedLineage(id); l != nil {
		return l
	}
	lineages.Lock()
	defer lineages.Unlock()
	if len(lineages.byID) == 0 || len(lineages.byID) > maxLineages {
		const none, main = 0, 1
		lineages.byID = map[uint64]*Lineage{none: nil, main: {ID: main}}
	}
	if lineages.byID[id] == nil {
		seen := ownTraceback()
		_, parent := seen[id].creator()
		if _, known := lineages.byID[parent]; !known {
			seen = allTracebacks()
		}
		for each := range seen { // all of them, so that the world need not stop again
			learn(each, seen)
		}
	}
	recentSlot(id).Store(lineages.byID[id])
	return lineages.byID[id]
}

// learn adds a goroutine and its ancestors to those that are known. One that has ended gets no parent.
func learn(id uint64, seen map[uint64]traceback) *Lineage {
	l, known := lineages.byID[id]
	if !known {
		function, parent := seen[id].creator()
		l = &Lineage{ID: id, IsTest: runsTest(function)}
		lineages.byID[id] = l
		l.Parent = learn(parent, seen)
	}
	return l
}
