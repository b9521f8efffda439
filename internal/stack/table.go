package stack

import (
	"math/bits"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/goruntime"
)

const (
	// MaxDepth is the depth past which a site keeps only one of each call in the middle of its stack.
	MaxDepth  = 96
	outermost = 24 // of those, the frames that are kept whole at the outer end
	// maxCached is the number of sites at which the table starts afresh. A site
	// that it forgets lives on in its entries, and its successor has the same Key.
	maxCached = 1 << 14
)

// Native identifies the C frames of a call.
type Native struct {
	ID      uintptr                    // the same for the same frames; 0 for none
	Resolve func(id uintptr) []Address // called once for each new site
	Whole   bool                       // they are all that a native thread has
}

// record is a site in the table, with what a call must match to get it.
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

	mu     sync.Mutex
	count  int
	joined map[joint]*Site
}

// Here returns the site of the driver call whose callback is running.
func Here(api string, native Native) *Site { return here(api, native, true) }

// Caller returns the site of a call that is in no callback of ours.
func Caller(api string) *Site { return here(api, Native{}, false) }

// OffGo returns the site of a driver call that has no Go frames.
func OffGo(api string, native Native) *Site { return intern(nil, true, api, native) }

func here(api string, native Native, inCallback bool) *Site {
	var buffer [MaxDepth]uintptr
	if key := goruntime.WalkStack(buffer[:], inCallback); key != nil {
		return intern(key, false, api, native)
	}
	return intern(callers(&buffer), true, api, native)
}

// find returns the hash of a call, and its site if that is in the table.
func find(key []uintptr, api string, native uintptr) (hash uint64, site *Site) {
	hash = uint64(native)
	for _, pc := range key {
		hash = bits.RotateLeft64(hash, 13) + uint64(pc)
	}
	hash *= 0x9e3779b97f4a7c15 // mixes all bits into the high ones, which pick the bucket
	for r := bucketOf(hash).Load(); r != nil; r = r.next {
		if r.hash == hash && r.native == native && r.site.API == api && slices.Equal(r.key, key) {
			return hash, r.site
		}
	}
	return hash, nil
}

func bucketOf(hash uint64) *atomic.Pointer[record] { return &table.buckets[(hash>>40)%maxCached] }

// intern returns the one site for a key. A key from runtime.Callers is exact, and serves for its frames too.
func intern(key []uintptr, exact bool, api string, native Native) *Site {
	if _, site := find(key, api, native.ID); site != nil {
		return site
	}
	goruntime.MergeAllocsPerRun(key) // it changes few keys, so the usual call is spared it
	hash, site := find(key, api, native.ID)
	if site != nil {
		return site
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
	r.site.Partial = len(pcs) == 0 && (!native.Whole || native.ID == 0)
	table.mu.Lock()
	defer table.mu.Unlock()
	makeRoom()
	bucket := bucketOf(hash)
	r.next = bucket.Load()
	bucket.Store(r)
	return r.site
}

// makeRoom counts a new site, and empties the table if it is full.
func makeRoom() {
	table.count++
	if table.count <= maxCached {
		return
	}
	table.count, table.joined = 1, nil
	for i := range table.buckets {
		table.buckets[i].Store(nil)
	}
}

// Join returns the site of a call that a worker made at inner for a goroutine waiting at outer.
func Join(inner, outer *Site) *Site {
	table.mu.Lock()
	defer table.mu.Unlock()
	key := joint{inner, outer}
	if site := table.joined[key]; site != nil {
		return site
	}
	makeRoom()
	if table.joined == nil {
		table.joined = map[joint]*Site{}
	}
	table.joined[key] = &Site{
		API: inner.API, Root: outer.Root,
		Library: inner.Library, Uses: inner.Uses,
		native: inner.native, calls: slices.Concat(inner.calls, outer.calls),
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
			seen[pc] = true
			kept = append(kept, pc)
		}
	}
	return append(kept, all[len(all)-outermost:]...)
}
