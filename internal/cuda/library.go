package cuda

import (
	"maps"
	"sync"
	"sync/atomic"
)

// Out is an argument that stands for the address of the next word of the Reply.
// Results that come back this way cost no Go allocation.
const Out = ^uintptr(0)

// Reply holds what a function wrote through its Out arguments. It starts zeroed.
type Reply [6]uintptr

// request mirrors gpumem_request in call.h.
type request struct {
	function, context uintptr
	switcher          *switcher
	args              []uintptr
}

// switcher is the driver's functions for borrowing a thread.
type switcher struct{ current, push, pop, captureMode uintptr }

// Library is a set of C functions. It is never unloaded.
type Library struct {
	Handle  uintptr // the loader's, if it has one
	find    func(name string) uintptr
	mu      sync.Mutex
	symbols atomic.Pointer[map[string]uintptr] // read at every call, so copied on write, under mu
}

// Open loads a shared library. Its error is the loader's own text.
func Open(path string) (*Library, error) { return open(path, false) }

// Loaded returns the shared library of this name if the process has it already, else nil.
func Loaded(name string) *Library {
	l, _ := open(name, true)
	return l
}

func open(path string, onlyIfLoaded bool) (*Library, error) {
	handle, err := dlopen(path, onlyIfLoaded)
	if err != nil {
		return nil, err
	}
	return &Library{Handle: handle, find: func(name string) uintptr { return dlsym(handle, name) }}, nil
}

// FromLookup returns the library behind a C function that maps names to addresses.
func FromLookup(lookup uintptr) *Library {
	return &Library{find: func(name string) uintptr {
		var pins Pins
		defer pins.Release()
		address, _, _ := invoke(&request{function: lookup, args: []uintptr{pins.String(name)}}, false)
		return address
	}}
}

// Symbol returns a function's address, or 0 if the library lacks it.
func (l *Library) Symbol(name string) uintptr {
	if known := l.symbols.Load(); known != nil {
		if address, ok := (*known)[name]; ok {
			return address
		}
	}
	address := l.find(name) // takes the loader's lock, so not under ours
	l.mu.Lock()
	defer l.mu.Unlock()
	next := map[string]uintptr{name: address}
	if known := l.symbols.Load(); known != nil {
		maps.Copy(next, *known)
	}
	l.symbols.Store(&next)
	return address
}

// Invoke calls a function that returns an int. ok is false if the library lacks it.
func (l *Library) Invoke(name string, args ...uintptr) (result int, out Reply, ok bool) {
	function := l.Symbol(name)
	if function == 0 {
		return 0, out, false
	}
	raw, out, _ := invoke(&request{function: function, args: args}, false)
	return int(int32(raw)), out, true
}
