package stack

import (
	"math/bits"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// Limits on detail. Past them sizes and counts stay exact.
const (
	// MaxDepth is the number of Go frames that a site keeps: a deeper stack loses its middle.
	MaxDepth  = 96
	outermost = 24
	// MaxSites is the number of distinct sites. Later ones merge into one for each driver function.
	MaxSites = 1 << 14
)

// Merged is the only frame of the sites past MaxSites.
var Merged = Frame{Function: "(call sites past the limit, merged)"}

// Native identifies the C frames of a call.
type Native struct {
	ID      uintptr                  // the same for the same frames; 0 for none
	Resolve func(id uintptr) []Frame // called once for each new site
}

type record struct {
	hash   uint64
	key    []uintptr
	native uintptr
	site   *Site
	next   *record
}

type overflow struct {
	api  string
	root Root
}

type joint struct{ inner, outer *Site }

// Table interns call sites. Finding a known one takes no lock and allocates nothing.
type Table struct {
	buckets [MaxSites]atomic.Pointer[record]
	roots   [1024]atomic.Uint64 // a goroutine's id, and in the low byte its root

	mu     sync.Mutex
	count  int
	merged map[overflow]*Site
	joined map[joint]*Site
}

// codeRange is the addresses of a function's code.
type codeRange struct{ start, size uintptr }

// testing.AllocsPerRun warms up on one line and measures on another. We take those
// for one, or its measured runs would pay for our recording of their new call sites.
var findAllocsPerRun = sync.OnceValue(func() (r codeRange) {
	r.start = reflect.ValueOf(testing.AllocsPerRun).Pointer()
	for f := runtime.FuncForPC(r.start); f != nil && f.Entry() == r.start; f = runtime.FuncForPC(r.start + r.size) {
		r.size++
	}
	return r
})

// Here returns the site of the driver call whose callback is running.
func (t *Table) Here(api string, native Native) *Site {
	var buffer [MaxDepth]uintptr
	if key := framePointers(&buffer); key != nil {
		return t.intern(key, false, api, native)
	}
	return t.intern(callers(&buffer), true, api, native)
}

// Caller returns the site of a call that is in no callback.
func (t *Table) Caller() *Site {
	var buffer [MaxDepth]uintptr
	return t.intern(callers(&buffer), true, "", Native{})
}

func (t *Table) intern(key []uintptr, exact bool, api string, native Native) *Site {
	allocsPerRun := findAllocsPerRun()
	hash := uint64(native.ID)
	for i, pc := range key {
		if pc-allocsPerRun.start < allocsPerRun.size {
			pc = allocsPerRun.start + 1
			key[i] = pc
		}
		hash = bits.RotateLeft64(hash, 13) + uint64(pc)
	}
	hash *= 0x9e3779b97f4a7c15
	if site := t.find(hash, key, api, native.ID); site != nil {
		return site
	}
	// The frame pointers are only a key. What a site shows comes from the runtime's own unwinder.
	pcs := key
	if !exact {
		pcs = callers(new([MaxDepth]uintptr))
	}
	r := &record{hash: hash, key: slices.Clone(key), native: native.ID, site: &Site{API: api, pcs: slices.Clone(pcs)}}
	r.site.Root = rootOf(r.site.pcs)
	if native.ID != 0 {
		r.site.frames = native.Resolve(native.ID)
	}
	return t.add(r)
}

// RootOf returns the root of the calling goroutine, whose id it is given.
// A goroutine never changes its root, so nearly always this needs no stack.
func (t *Table) RootOf(goroutine uint64) Root {
	slot := &t.roots[goroutine%uint64(len(t.roots))]
	if known := slot.Load(); known>>8 == goroutine && goroutine != 0 {
		return Root(known)
	}
	root := t.Here("", Native{}).Root
	slot.Store(goroutine<<8 | uint64(root))
	return root
}

func (t *Table) bucket(hash uint64) *atomic.Pointer[record] { return &t.buckets[(hash>>40)%MaxSites] }

func (t *Table) find(hash uint64, key []uintptr, api string, native uintptr) *Site {
	for r := t.bucket(hash).Load(); r != nil; r = r.next {
		if r.hash == hash && r.native == native && r.site.API == api && slices.Equal(r.key, key) {
			return r.site
		}
	}
	return nil
}

func (t *Table) add(r *record) *Site {
	t.mu.Lock()
	defer t.mu.Unlock()
	if site := t.find(r.hash, r.key, r.site.API, r.native); site != nil {
		return site
	}
	if t.count == MaxSites {
		return t.overflow(overflow{r.site.API, r.site.Root})
	}
	t.count++
	r.next = t.bucket(r.hash).Load()
	t.bucket(r.hash).Store(r)
	return r.site
}

func (t *Table) overflow(key overflow) *Site {
	if t.merged == nil {
		t.merged = map[overflow]*Site{}
	}
	if t.merged[key] == nil {
		t.merged[key] = &Site{API: key.api, Root: key.root, frames: []Frame{Merged}}
	}
	return t.merged[key]
}

// Join returns the site of a call that a worker made at inner for a goroutine waiting at outer.
func (t *Table) Join(inner, outer *Site) *Site {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := joint{inner, outer}
	if site := t.joined[key]; site != nil {
		return site
	}
	if t.count == MaxSites {
		return t.overflow(overflow{inner.API, outer.Root})
	}
	if t.joined == nil {
		t.joined = map[joint]*Site{}
	}
	t.count++
	t.joined[key] = &Site{API: inner.API, Root: outer.Root, frames: slices.Concat(inner.Frames(), outer.all())}
	return t.joined[key]
}

// IsMerged reports whether the site stands for several stacks.
func (s *Site) IsMerged() bool { return s.pcs == nil && slices.Equal(s.all(), []Frame{Merged}) }

// callers keeps both ends of a deep stack: the inner names the line, the outer the root.
func callers(buffer *[MaxDepth]uintptr) []uintptr {
	if n := runtime.Callers(2, buffer[:]); n < MaxDepth {
		return buffer[:n]
	}
	const inner = MaxDepth - outermost
	var rest [4 * MaxDepth]uintptr
	for skip := 2 + inner; ; skip += len(rest) - outermost {
		if n := runtime.Callers(skip, rest[:]); n < len(rest) {
			copy(buffer[inner:], rest[n-outermost:n])
			return buffer[:]
		}
	}
}
