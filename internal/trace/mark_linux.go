package trace

import "syscall"

// A descriptor's mark is the signal that it would send under O_ASYNC. Its duplicates
// share that, and it has no effect, since no export is ever read or written.

// noMark is the mark of any other descriptor.
const noMark = 0

// markOf returns noMark for a descriptor that is closed.
func markOf(fd int) int {
	mark, _, errno := syscall.RawSyscall(syscall.SYS_FCNTL, uintptr(fd), syscall.F_GETSIG, 0)
	if errno != 0 {
		return noMark
	}
	return int(mark)
}

// setMark returns the mark that the descriptor then has.
func setMark(fd, mark int) int {
	_, _, _ = syscall.RawSyscall(syscall.SYS_FCNTL, uintptr(fd), syscall.F_SETSIG, uintptr(mark)) // markOf tells
	return markOf(fd)
}
