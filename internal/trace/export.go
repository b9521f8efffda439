package trace

import (
	"os"
	"slices"
	"strconv"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/ledger"
)

// An exported descriptor keeps memory alive until it and all its duplicates are closed. No driver call does
// that, so we look. All exports open the same file, so each gets a mark, which its duplicates share.

// descriptor is an export that may still be open.
type descriptor struct {
	file  os.FileInfo
	mark  int
	block *block // nil for a pool's, or for memory that is older than the trace
	born  uint64 // also its id in the ledger
}

const descriptorsDir = "/proc/self/fd/"

func fileOf(fd int) os.FileInfo {
	info, _ := os.Stat(descriptorsDir + strconv.Itoa(fd)) // nil if it is closed
	return info
}

// isAt reports whether a number stands for the export, or for a duplicate of it.
func (d descriptor) isAt(fd int) bool { return markOf(fd) == d.mark && os.SameFile(d.file, fileOf(fd)) }

func (t *Tracer) export(c *call) {
	if c.arg(value32) != cuda.HandleDescriptor {
		return
	}
	fd := int(*cuda.Foreign[int32](c.arg(desc)))
	t.record(c, ledger.Descriptor, uintptr(c.Tick), 0)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.followClosed(fd)
	d := descriptor{file: fileOf(fd), block: t.blockOf(c.arg(handle), c.Tick), born: c.Tick}
	d.mark = setMark(fd, t.leastUsedMark())
	if d.block != nil {
		d.block.exports++
	}
	t.descriptors[fd] = d
	t.exported.Add(1)
}

// leastUsedMark needs t.mu. Only past that many open exports do two share a mark.
func (t *Tracer) leastUsedMark() int {
	const firstMark, marks = 1, 64
	uses := make([]int, marks)
	for _, d := range t.descriptors {
		if d.mark >= firstMark {
			uses[d.mark-firstMark]++
		}
	}
	return firstMark + slices.Index(uses, slices.Min(uses))
}

// noticeClosed looks for the descriptors that the program has closed.
func (t *Tracer) noticeClosed() {
	if t.exported.Load() == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.followClosed(-1)
}

// followClosed needs t.mu. reused is a number that a new export has, and so an older one has lost, or -1.
func (t *Tracer) followClosed(reused int) {
	var closed []descriptor
	for fd, d := range t.descriptors {
		if fd == reused || !d.isAt(fd) {
			closed = append(closed, d)
			delete(t.descriptors, fd)
		}
	}
	t.followDuplicates(closed)
}

// followDuplicates needs t.mu. It files exports whose own number was closed under that of a duplicate, or ends them.
func (t *Tracer) followDuplicates(closed []descriptor) {
	if len(closed) == 0 {
		return
	}
	numbers, _ := os.ReadDir(descriptorsDir) // without it no export had a file, and none can be followed
	for _, number := range numbers {
		fd, _ := strconv.Atoi(number.Name())
		if _, taken := t.descriptors[fd]; taken || markOf(fd) == noMark {
			continue
		}
		if i := slices.IndexFunc(closed, func(d descriptor) bool { return d.isAt(fd) }); i >= 0 {
			t.descriptors[fd] = closed[i]
			closed = slices.Delete(closed, i, i+1)
		}
	}
	for _, d := range closed {
		t.endExport(d)
	}
}

// endExport needs t.mu. It frees an export, and the blocks that only it kept alive.
func (t *Tracer) endExport(d descriptor) {
	t.exported.Add(-1)
	t.ledger.Free(ledger.Descriptor, uintptr(d.born), d.born, goruntime.OtherRoot)
	if d.block == nil {
		return
	}
	d.block.exports--
	for _, id := range t.endIfUnused(d.block) {
		t.ledger.Free(ledger.Virtual, id, uint64(id), goruntime.OtherRoot)
	}
}

// exportedBlock needs t.mu. It returns the block that a descriptor or its duplicate stands for, or nil.
func (t *Tracer) exportedBlock(fd int) *block {
	if d, ok := t.descriptors[fd]; ok {
		return d.block
	}
	for _, d := range t.descriptors {
		if d.isAt(fd) {
			return d.block
		}
	}
	return nil
}
