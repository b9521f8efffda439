package baseline

import (
	"maps"
	"sync"
)

// Update is one process's recording.
type Update struct {
	*Store
	mu       sync.Mutex
	recorded File // by this process
}

// Record replaces a check's figures. One that runs again in this process keeps the highest of each.
func (u *Update) Record(c Check, now Figures) error {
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
	return u.Change(func(f File) { f[c] = highest })
}
