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

const (
	// MaxDepth is the depth past which a site keeps only one of each call in the middle of its stack.
	MaxDepth  = 96
	outermost = 24
	// maxCached is the number of sites at which the table starts afresh. A site
	// that it forgets lives on in its entries, and its successor has the same Key.
	maxCached = 1 << 14
)

// Native identifies the C frames of a call.
type Native struct {
	ID      uintptr                    // the same for the same frames; 0 for none
	Resolve func(id uintptr) []Address // called once for each new site
}

type record struct {
	hash   uint64
	key    []uintptr
	native uintptr
	site   *Site
	next   *record
}

type joint struct{ inner, outer *Site }

// table caches call sites. Finding a known one takes no lock and allocates nothing.
var table struct {
	buckets [maxCached]atomic.Pointer[record]
	roots   [1024]atomic.Uint64 // a goroutine's id, and in the low byte its root

	mu     sync.Mutex
	count  int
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
func Here(api string, native Native) *Site { return here(api, native, true) }

// Caller returns the site of a call that is in no callback of ours.
func Caller(api string) *Site { return here(api, Native{}, false) }

// OffGo returns the site of a driver call that has no Go frames.
func OffGo(api string, native Native) *Site { return intern(nil, true, api, native) }

func here(api string, native Native, inCallback bool) *Site {
	var buffer [MaxDepth]uintptr
	if key := framePointers(&buffer, inCallback); key != nil {
		return intern(key, false, api, native)
	}
	return intern(callers(&buffer), true, api, native)
}

func intern(key []uintptr, exact bool, api string, native Native) *Site {
	allocsPerRun := findAllocsPerRun()
	hash := uint64(native.ID)
	for i, pc := range key {
		if pc-allocsPerRun.start < allocsPerRun.size {
			pc = allocsPerRun.start + 1
			key[i] = pc
		}
		hash = (bits.RotateLeft64(hash, 13) + uint64(pc)) * 0x9e3779b97f4a7c15
	}
	bucket := &table.buckets[(hash>>40)%maxCached]
	for r := bucket.Load(); r != nil; r = r.next {
		if r.hash == hash && r.native == native.ID && r.site.API == api && slices.Equal(r.key, key) {
			return r.site
		}
	}
	// The frame pointers are only a key. What a site shows comes from the runtime's own unwinder.
	r := &record{hash: hash, key: slices.Clone(key), native: native.ID}
	pcs := r.key
	if !exact {
		pcs = slices.Clone(callers(new([MaxDepth]uintptr)))
	}
	var addresses []Address
	if native.ID != 0 {
		addresses = native.Resolve(native.ID)
	}
	r.site = newSite(api, pcs, addresses)
	table.mu.Lock()
	defer table.mu.Unlock()
	makeRoom()
	r.next = bucket.Load()
	bucket.Store(r)
	return r.site
}

func makeRoom() {
	if table.count++; table.count <= maxCached {
		return
	}
	table.count, table.joined = 1, nil
	for i := range table.buckets {
		table.buckets[i].Store(nil)
	}
}

// RootOf returns the root of the calling goroutine, whose id it is given.
// A goroutine never changes its root, so nearly always this needs no stack.
func RootOf(goroutine uint64) Root {
	slot := &table.roots[goroutine%uint64(len(table.roots))]
	if known := slot.Load(); known>>8 == goroutine && goroutine != 0 {
		return Root(known)
	}
	root := Caller("").Root
	slot.Store(goroutine<<8 | uint64(root))
	return root
}

// Me returns the calling goroutine, for a call whose line no report shows.
func Me() Who {
	if goroutine := Goroutine(); RootOf(goroutine) == Test {
		return Who{Goroutine: goroutine, Label: Label(), Root: Test}
	}
	return Caller("").Who()
}

// Join returns the site of a call that a worker made at inner for a goroutine waiting at outer.
func Join(inner, outer *Site) *Site {
	table.mu.Lock()
	defer table.mu.Unlock()
	key := joint{inner, outer}
	if site := table.joined[key]; site != nil {
		return site
	}
	if makeRoom(); table.joined == nil {
		table.joined = map[joint]*Site{}
	}
	table.joined[key] = &Site{
		API: inner.API, Root: outer.Root, Library: inner.Library, DeviceUse: inner.DeviceUse, PinnedUse: inner.PinnedUse,
		native: inner.native, pcs: outer.pcs, calls: slices.Concat(inner.calls, outer.calls),
	}
	return table.joined[key]
}

// callers keeps both ends of a deep stack, since the inner names the line and the outer
// the root, and from the middle one of each call, so that IgnoreLeak finds every function.
func callers(buffer *[MaxDepth]uintptr) []uintptr {
	if n := runtime.Callers(2, buffer[:]); n < MaxDepth {
		return buffer[:n]
	}
	var all []uintptr
	for room := 4 * MaxDepth; len(all) == cap(all); room *= 2 {
		all = make([]uintptr, room)
		all = all[:runtime.Callers(2, all)]
	}
	kept, seen := slices.Clone(all[:MaxDepth-outermost]), map[uintptr]bool{}
	for _, pc := range all[len(kept) : len(all)-outermost] {
		if !seen[pc] {
			seen[pc], kept = true, append(kept, pc)
		}
	}
	return append(kept, all[len(all)-outermost:]...)
}
