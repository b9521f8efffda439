package baseline

import (
	"os"
	"syscall"
)

// lock keeps other processes out of a folder's baseline, where the file system has locks.
func lock(dir string) (unlock func()) {
	folder, err := os.Open(dir)
	if err != nil {
		return func() {}
	}
	for syscall.Flock(int(folder.Fd()), syscall.LOCK_EX) == syscall.EINTR {
		continue
	}
	return func() { _ = folder.Close() } // it was only read
}
