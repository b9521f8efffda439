//go:build !linux

package baseline

// lock has nothing to do: only on Linux is anything measured.
func lock(string) (unlock func()) { return func() {} }
