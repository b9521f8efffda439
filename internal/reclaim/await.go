package reclaim

import "time"

// Await polls, ever less often, until done or until the time is up.
func Await(limit time.Duration, done func() bool) bool {
	start := time.Now()
	for pause := time.Microsecond; !done(); pause *= 2 {
		waited := time.Since(start)
		if waited >= limit {
			return false
		}
		pause = min(pause, max(time.Millisecond, waited/8), 50*time.Millisecond)
		time.Sleep(min(pause, limit-waited))
	}
	return true
}
