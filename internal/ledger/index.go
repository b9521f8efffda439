package ledger

import "math/bits"

// index finds live entries by their id, and blocks by their layer too. Its zero value is empty.
//
// It is a hash table whose chains run through the entries. Nearly every event adds or
// removes one, which takes fewer instructions here than in a map.
type index struct {
	buckets []*entry
	count   int
}

// bucket returns the start of an id's chain. There must be buckets.
func (x *index) bucket(layer Layer, id uintptr) **entry {
	const scatter = 0x9e3779b97f4a7c15 // addresses are aligned, so only the product's high bits differ
	at, _ := bits.Mul64((uint64(id)+uint64(layer))*scatter, uint64(len(x.buckets)))
	return &x.buckets[at]
}

// get returns nil if there is no such entry.
func (x *index) get(layer Layer, id uintptr) *entry {
	if x.count == 0 {
		return nil
	}
	e := *x.bucket(layer, id)
	for e != nil && (e.id != id || e.layer != layer) {
		e = e.sameBucket
	}
	return e
}

// add must not be given an entry whose layer and id the index has already.
func (x *index) add(e *entry) {
	if x.count == len(x.buckets) {
		x.grow()
	}
	bucket := x.bucket(e.layer, e.id)
	e.sameBucket, *bucket = *bucket, e
	x.count++
}

func (x *index) grow() {
	old := *x
	*x = index{buckets: make([]*entry, max(2*len(old.buckets), 64))}
	for e := range old.all {
		x.add(e)
	}
}

// remove must be given an entry that the index has.
func (x *index) remove(e *entry) {
	link := x.bucket(e.layer, e.id)
	for *link != e {
		link = &(*link).sameBucket
	}
	*link = e.sameBucket
	x.count--
}

// all allows the loop's body to remove the entry.
func (x *index) all(yield func(*entry) bool) {
	if x.count == 0 {
		return
	}
	for _, e := range x.buckets {
		for e != nil {
			next := e.sameBucket
			if !yield(e) {
				return
			}
			e = next
		}
	}
}
