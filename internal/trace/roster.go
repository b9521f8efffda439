package trace

import (
	"slices"
	"sync/atomic"
)

// roster lists those who want something done at each event, of whom there are usually none.
// An event finds that out from isEmpty, with no lock. All else needs the lock of the roster's owner.
type roster[T comparable] struct {
	members []T // oldest first
	size    atomic.Int32
}

func (r *roster[T]) isEmpty() bool { return r.size.Load() == 0 }

func (r *roster[T]) add(member T) {
	r.members = append(r.members, member)
	r.size.Add(1)
}

// remove reports whether the member was there.
func (r *roster[T]) remove(member T) bool {
	i := slices.Index(r.members, member)
	if i < 0 {
		return false
	}
	r.members = slices.Delete(r.members, i, i+1)
	r.size.Add(-1)
	return true
}
