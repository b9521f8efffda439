//go:build nvml

package gonvml

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"syscall"
)

// Linux forgets whose descendant a process is when its parent ends. Adopting orphans would leave this process with
// zombies that its tests do not expect, and a variable would be lost to any child that is given an environment of its
// own. So the mark of the family is a limit that has no effect.

const rlimitRSS = 5

// mark is a range of limits: the one that this process has set, and the width below it.
// A descendant that imports this package too takes a narrower range inside it, and so stays in the family.
type mark struct{ limit, width uint64 }

func (m mark) covers(limit uint64) bool { return limit <= m.limit && m.limit-limit < m.width }

// ours is set before any test can start a process.
var ours, errMark = setMark()

func setMark() (m mark, err error) {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(rlimitRSS, &limit); err != nil {
		return m, err
	}
	m, err = markWithin(min(limit.Cur, 1<<62))
	if err != nil {
		return m, err
	}
	limit.Cur = m.limit
	return m, syscall.Setrlimit(rlimitRSS, &limit)
}

// markWithin picks one of the parts of an inherited range at random. A limit's lowest bit tells the range's width.
func markWithin(inherited uint64) (mark, error) {
	const mostParts = 1 << 24
	whole := inherited & -inherited
	parts := min(whole, mostParts)
	if parts < 2 {
		return mark{}, fmt.Errorf("its value of %d leaves no room", inherited)
	}
	width := whole / parts
	oddPart := rand.N(parts) | 1
	return mark{inherited - oddPart*width, width}, nil
}

// process is what /proc says of one that is running.
type process struct {
	parent     int
	hasOurMark bool
}

func readProcess(pid int) (p process, isRunning bool) {
	const state, parent, rssLimit = 0, 1, 22                    // among the fields after the command, which may hold anything
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // it may have ended
	fields := bytes.Fields(status[bytes.LastIndexByte(status, ')')+1:])
	if len(fields) <= rssLimit || string(fields[state]) == "Z" {
		return p, false
	}
	p.parent, _ = strconv.Atoi(string(fields[parent]))
	limit, _ := strconv.ParseUint(string(fields[rssLimit]), 10, 64)
	p.hasOurMark = ours.covers(limit)
	return p, true
}

// descendants returns the processes that have the mark, and all beneath those, since a child may set its own limits.
func descendants() (family []int, err error) {
	if errMark != nil {
		return nil, fmt.Errorf("RLIMIT_RSS cannot be set, so their orphans cannot be known: %w", errMark)
	}
	entries, err := os.ReadDir("/proc")
	unmarkedChildren := map[int][]int{}
	family = []int{os.Getpid()}
	for _, entry := range entries {
		pid, notPID := strconv.Atoi(entry.Name())
		if notPID != nil || pid == os.Getpid() {
			continue
		}
		p, isRunning := readProcess(pid)
		if isRunning && p.hasOurMark {
			family = append(family, pid)
		} else if isRunning {
			unmarkedChildren[p.parent] = append(unmarkedChildren[p.parent], pid)
		}
	}
	for i := 0; i < len(family); i++ {
		family = append(family, unmarkedChildren[family[i]]...)
	}
	return slices.Delete(family, 0, 1), err
}
