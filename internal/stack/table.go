package stack

import (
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
	// maxRecords is the number at which the table starts afresh. A site
	// that it forgets lives on in its entries, and its successor has the same Key.
	maxRecords = 1 << 15
)

// Native identifies the C frames of a call.
type Native struct {
	ID      uintptr                    // the same for the same frames; 0 for none
	Resolve func(id uintptr) []Address // called once for each new site
	Whole   bool                       // they are all that a native thread has
}

// record is a site in the table. Most sites have two: one by the hash of runtime.Callers, and one by HashStack.
// The hash alone tells stacks apart. That any two in a full table have the same has a chance of 1 in 3·10^10.
type record struct {
	hash uint64
	site *Site
	next *record
}

type joint struct{ inner, outer *Site }

// table caches call sites. Finding a known one takes no lock and allocates nothing.
var table struct {
	buckets [maxRecords]atomic.Pointer[record]

	mu     sync.Mutex
	count  int
	joined map[joint]*Site
}

// Here returns the site of the driver call whose callback is running.
func Here(api string, native Native) *Site { return here(api, native, true) }

// Caller returns the site of a call that is in no callback of ours.
func Caller(api string) *Site { return here(api, Native{}, false) }

// OffGo returns the site of a driver call that has no Go frames.
func OffGo(api string, native Native) *Site { return intern(nil, api, native) }

func here(api string, native Native, inCallback bool) *Site {
	walked := goruntime.HashStack(inCallback)
	if walked != 0 {
		if site := find(goruntime.HashWith(walked, native.ID), api); site != nil {
			return site
		}
	}
	return unwind(walked, api, native)
}

// unwind is the slow way to a site, by the runtime's own unwinder. walked is what HashStack gave.
func unwind(walked uint64, api string, native Native) *Site {
	pcs := callers(new(stackBuffer))
	beneathAllocsPerRun := goruntime.MergeAllocsPerRun(pcs)
	site := intern(pcs, api, native)
	if walked != 0 && !beneathAllocsPerRun { // which would count the new record as the program's allocation
		add(goruntime.HashWith(walked, native.ID), site)
	}
	return site
}

// intern returns the one site for some results of runtime.Callers.
func intern(pcs []uintptr, api string, native Native) *Site {
	var hash uint64
	for _, pc := range pcs {
		hash = goruntime.HashWith(hash, pc)
	}
	hash = goruntime.HashWith(hash, native.ID)
	if site := find(hash, api); site != nil {
		return site
	}
	var addresses []Address
	if native.ID != 0 {
		addresses = native.Resolve(native.ID)
	}
	site := newSite(api, slices.Clone(pcs), addresses)
	site.Partial = len(pcs) == 0 && (!native.Whole || native.ID == 0)
	add(hash, site)
	return site
}

func bucketOf(hash uint64) *atomic.Pointer[record] { return &table.buckets[(hash>>48)%maxRecords] }

// find returns nil if the table lacks the site.
func find(hash uint64, api string) *Site {
	for r := bucketOf(hash).Load(); r != nil; r = r.next {
		if r.hash == hash && r.site.API == api {
			return r.site
		}
	}
	return nil
}

func add(hash uint64, site *Site) {
	table.mu.Lock()
	defer table.mu.Unlock()
	makeRoom()
	bucket := bucketOf(hash)
	bucket.Store(&record{hash: hash, site: site, next: bucket.Load()})
}

// makeRoom counts a new record, and empties the table if it is full.
func makeRoom() {
	table.count++
	if table.count <= maxRecords {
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

// stackBuffer spares all but the deepest stacks an allocation.
type stackBuffer [4 * MaxDepth]uintptr

// callers keeps both ends of a deep stack, since the inner names the line and the outer
// the root, and from the middle one of each call, so that IgnoreLeak finds every function.
func callers(buffer *stackBuffer) []uintptr {
	all := buffer[:runtime.Callers(2, buffer[:])]
	for len(all) == cap(all) {
		all = make([]uintptr, 2*len(all))
		all = all[:runtime.Callers(2, all)]
	}
	if len(all) < MaxDepth {
		return all
	}
	const innermost = MaxDepth - outermost
	kept := all[:innermost]
	for _, pc := range all[innermost : len(all)-outermost] {
		if !slices.Contains(kept[innermost:], pc) {
			kept = append(kept, pc)
		}
	}
	return append(kept, all[len(all)-outermost:]...)
}
