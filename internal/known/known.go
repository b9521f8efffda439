// Package known describes the libraries that keep a pool, or resources of their own, which gpumem recognises.
//
// Such a library takes large slabs from the driver and hands out tensors from them, so the driver sees no leak
// of a tensor. Its hooks are the function pointers that the trace replaces, to see each such block. Where that
// fails there is its switch, the setting that sends each tensor to the driver instead. What an allocation
// is for, its use, is told from the files and functions in its native stack.
//
// Memory that cannot be told from a slab counts as one. That makes a doubt, and never a pass.
//
// rows.go has a row for each library.
package known

import (
	"os"
	"path"
	"slices"
	"strings"
)

// Library is one of them. Its lists of functions hold parts of mangled names.
type Library struct {
	Name      string
	Ran       string   // the version whose pools have been hooked on a GPU
	Allocator []string // the files, as patterns for a stem, that take memory from the driver
	Others    []string // its other files

	Pools []Pool // in the allocator's file
	// Scratch says that its pools hold only what one call gives back, so they can hide a peak and never a leak.
	Scratch bool
	// HidesPinned says that it also has a pool of pinned memory, which has no hooks.
	HidesPinned bool

	Switch string     // what to do if the pools cannot be hooked
	Env    []Variable // those that switch the pools off

	Slab   []string // beneath these, device memory is a slab of the pool
	Direct []string // or else a tensor, which shows that the pool is off
	Plain  []string // or else an ordinary allocation

	// Keeps has only functions that return no memory to their caller: all beneath them is the library's own.
	Keeps []string
	// Stages has functions that keep pinned memory to copy through. Device memory beneath them is the caller's.
	Stages []string
	// Works has functions that return no memory to their caller, but may enlarge the buffers of the caller's objects.
	Works []string

	Purposes []Purpose
}

// Variable is an environment variable that switches a pool off, if its value contains Off.
type Variable struct{ Name, Off string }

// Purpose is what a library's memory is for, in a user's words.
type Purpose struct {
	Name      string
	Functions []string
	Once      bool // only a first call needs it
}

// PurposeOf returns the first purpose that one of a stack's functions tells, or the zero Purpose.
func (l *Library) PurposeOf(s Stack) Purpose {
	for _, purpose := range l.Purposes {
		if s.has(purpose.Functions) {
			return purpose
		}
	}
	return Purpose{}
}

// Loaded returns the libraries whose allocator is in the process.
func Loaded() (loaded []*Library) {
	maps, _ := os.ReadFile("/proc/self/maps") // without it, a pool is known only by its slabs
	for line := range strings.Lines(string(maps)) {
		if l := WithAllocator(path.Base(line)); l != nil && !slices.Contains(loaded, l) {
			loaded = append(loaded, l)
		}
	}
	return loaded
}

// IsNamed reports whether a user's name for a shared library stands for one of this library's.
func (l *Library) IsNamed(name string) bool {
	return name == l.Name || Of(path.Base(name)) == l
}
