package known

import (
	"os"
	"slices"
	"strings"
)

// Use is what memory is for.
type Use uint8

// The last three count for no limit.
const (
	Ordinary   Use = iota
	Tensor         // it came straight from the driver, so the pool is off
	Slab           // a pool hands it out in blocks
	PinnedSlab     // the same, in a pool that has no switch
	Kept           // the library keeps it for itself
)

// IsOverhead reports whether the memory is a slab or the library's own,
// and not something that the program asked for.
func (u Use) IsOverhead() bool { return u >= Slab }

// Stack is the native frames of a call beneath a library.
type Stack struct {
	Caller    string   // the innermost file above the CUDA runtime
	Functions []string // the library's own
}

func (s Stack) has(parts []string) bool {
	return slices.ContainsFunc(s.Functions, func(name string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
	})
}

// Uses says what device memory and pinned memory are for when they come from this stack.
// async says that the call was stream-ordered, as none of a pool's own is.
func (l *Library) Uses(s Stack, async bool) (device, pinned Use) {
	forItself := IsNVIDIA(s.Caller) || s.has(l.Keeps)
	if !forItself && Of(s.Caller) != l {
		return Ordinary, Ordinary // the user's own code, called back
	}
	pinned = PinnedSlab
	if forItself {
		pinned = Kept
	}
	switch {
	case s.has(l.Slab):
		return Slab, pinned
	case forItself:
		return Kept, pinned
	case async, s.has(l.Direct):
		return Tensor, pinned
	case s.has(l.Plain), !hasPrefix(s.Caller, l.Allocator), l.switchedOff(os.Environ()):
		return Ordinary, pinned
	}
	return Slab, pinned // the allocator took it, and nothing shows that its pool is off
}
