package stack

import (
	"bytes"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Labels get lost, and tests without a check have none. So who started whom
// is read from tracebacks, each of which ends with its goroutine's creator.

// Kin is a goroutine and those that it descends from, as far as they are known.
type Kin struct {
	ID     uint64
	Parent *Kin
	Test   bool
}

// Within reports whether k is other or descends from it. k may be nil.
func (k *Kin) Within(other *Kin) bool {
	for k != nil && k.ID != other.ID {
		k = k.Parent
	}
	return k != nil
}

// traceback is one goroutine's part of what runtime.Stack prints.
type traceback []byte

func (t traceback) creator() (function string, id uint64) {
	_, rest, _ := bytes.Cut(t, []byte("\ncreated by "))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	name, parent, _ := bytes.Cut(line, []byte(" in "))
	return string(name), parseID(parent)
}

func tracebacks(all bool) map[uint64]traceback {
	size := 4 << 10
	if all {
		size += runtime.NumGoroutine() << 10
	}
	for ; ; size *= 4 {
		text := make([]byte, size)
		if n := runtime.Stack(text, all); n < size {
			byID := map[uint64]traceback{}
			for each := range bytes.SplitSeq(text[:n], []byte("\n\n")) {
				byID[parseID(each)] = each
			}
			return byID
		}
	}
}

const maxKin = 1 << 16

var family struct {
	sync.Mutex
	byID   map[uint64]*Kin
	recent [509]atomic.Pointer[Kin]

	stale time.Time // when a census may be taken again
}

func myKin(id uint64) *Kin {
	slot := &family.recent[id%uint64(len(family.recent))]
	if k := slot.Load(); k != nil && k.ID == id {
		return k
	}
	family.Lock()
	defer family.Unlock()
	if len(family.byID) == 0 || len(family.byID) > maxKin {
		family.byID = map[uint64]*Kin{0: nil, 1: {ID: 1}}
	}
	if family.byID[id] == nil {
		seen := tracebacks(false)
		_, parent := seen[id].creator()
		if _, known := family.byID[parent]; !known {
			seen = tracebacks(true) // which stops the world, so all that it shows is kept
		}
		for each := range seen {
			learn(each, seen)
		}
	}
	slot.Store(family.byID[id])
	return family.byID[id]
}

func learn(id uint64, seen map[uint64]traceback) *Kin {
	k, known := family.byID[id]
	if !known {
		function, parent := seen[id].creator()
		k = &Kin{ID: id, Test: isTestRunner(function)}
		family.byID[id] = k
		k.Parent = learn(parent, seen)
	}
	return k
}

// Census is the goroutines that were alive at some time.
type Census map[uint64]bool

// TakeCensus stops the world to list the goroutines.
func TakeCensus() Census {
	c := Census{}
	for id := range tracebacks(true) {
		c[id] = true
	}
	return c
}

// CheapCensus is TakeCensus, or nil if censuses would then take over a tenth of the time.
func CheapCensus() Census {
	family.Lock()
	defer family.Unlock()
	start := time.Now()
	if start.Before(family.stale) {
		return nil
	}
	c := TakeCensus()
	family.stale = start.Add(10 * time.Since(start))
	return c
}

// Finalizers returns the tracebacks of the goroutines that are in a finalizer or cleanup,
// and whether any of them is doing something that ends without another goroutine's help.
func Finalizers() (text map[uint64]string, active bool) {
	text = map[uint64]string{}
	for id, t := range tracebacks(true) {
		if bytes.Contains(t, []byte("\nruntime.runFinalizers(")) || bytes.Contains(t, []byte("\nruntime.runCleanups(")) {
			header, frames, _ := bytes.Cut(t, []byte("\n"))
			_, state, _ := bytes.Cut(header, []byte("["))
			text[id], active = string(frames), active || hasPrefix(string(state), "run", "sleep", "syscall", "IO wait")
		}
	}
	return text, active
}
