package survey

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// This file reads from /proc which process has started which.

// parentOf returns 0 for a process that has ended, even if nobody has waited for it yet.
func parentOf(pid int) int {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))                 // then there are no fields
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:])) // after the name: state, parent
	if len(fields) < 2 || fields[0] == "Z" {
		return 0
	}
	parent, _ := strconv.Atoi(fields[1]) // it is a number
	return parent
}

func isAlive(pid int) bool { return parentOf(pid) != 0 }

// descendants returns the live processes beneath one, less the caller.
func descendants(ancestor int) (pids []int) {
	children := map[int][]int{}
	files, _ := os.ReadDir("/proc") // without it none can be found
	for _, file := range files {
		if pid, err := strconv.Atoi(file.Name()); err == nil {
			parent := parentOf(pid)
			children[parent] = append(children[parent], pid)
		}
	}
	pids = slices.Clone(children[ancestor])
	for i := 0; i < len(pids); i++ {
		pids = appendNew(pids, children[pids[i]]...)
	}
	return slices.DeleteFunc(pids, func(pid int) bool { return pid == os.Getpid() })
}

// isSupervised reports whether a test started this binary again. Such a child may have any environment.
func isSupervised() bool {
	own, _ := os.Stat("/proc/self/exe") // without it no file is the same
	for pid := os.Getppid(); pid > 0; pid = parentOf(pid) {
		binary, _ := os.Stat(fmt.Sprintf("/proc/%d/exe", pid)) // another user's is not ours
		isCopy := binary != nil && own != nil && binary.Size() == own.Size() && hasOrder(pid)
		if isCopy || os.SameFile(own, binary) {
			return true
		}
	}
	return false
}

func hasOrder(pid int) bool {
	environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid)) // as it was at its start
	return bytes.Contains(environment, []byte(orderVariable+"="))
}
