package ledger

import "sync"

// eagerMutex tries for a while before it sleeps. Events come from callbacks, whose goroutines
// are tied to their threads, and putting one of those to sleep costs as much as many events.
type eagerMutex struct{ sync.Mutex }

func (m *eagerMutex) Lock() {
	const tries = 10_000 // some microseconds
	for range tries {
		if m.TryLock() {
			return
		}
	}
	m.Mutex.Lock()
}
