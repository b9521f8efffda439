package baseline

import (
	"maps"
	"sync"
)

// Update is one process's recording.
type Update struct {
	*Store
	mu        sync.Mutex
	recorded  File // by this process
	unwritten []Check
}

// Record replaces a check's figures. One that runs again in this process keeps the highest of each.
//
// Each write is of the whole file, so after the first few, records wait until there are enough of them.
// The caller must see to a Flush after the last.
func (u *Update) Record(c Check, now Figures) error {
	const share = 16 // one record in so many may be unwritten
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.recorded == nil {
		u.recorded = File{}
	}
	highest := Figures{}
	maps.Copy(highest, u.recorded[c])
	for k, value := range now {
		highest[k] = max(highest[k], value)
	}
	u.recorded[c] = highest
	u.unwritten = append(u.unwritten, c)
	if len(u.unwritten) < len(u.recorded)/share {
		return nil
	}
	return u.flush()
}

// Flush writes the records that are waiting.
func (u *Update) Flush() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.flush()
}

func (u *Update) flush() error {
	if len(u.unwritten) == 0 {
		return nil
	}
	err := u.Change(func(f File) {
		for _, c := range u.unwritten {
			f[c] = u.recorded[c]
		}
	})
	if err == nil {
		u.unwritten = nil
	}
	return err
}
