package trace

import (
	"os"
	"strconv"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/ledger"
)

// descriptor is a file descriptor that keeps exported memory alive. No driver call closes one, so we look.
type descriptor struct {
	file  os.FileInfo
	block *block // nil for a pool's, or for memory that is older than the trace
	born  uint64 // also its id in the ledger
}

func fileOf(fd int) os.FileInfo {
	info, _ := os.Stat("/proc/self/fd/" + strconv.Itoa(fd)) // nil if it is closed
	return info
}

func (t *Tracer) export(c *call) {
	if c.arg(value32) != cuda.HandleDescriptor {
		return
	}
	fd := int(*cuda.Foreign[int32](c.arg(desc)))
	t.dropDescriptors(func(old int, _ descriptor) bool { return old == fd }) // its number is in use again
	t.record(c, ledger.Descriptor, uintptr(c.Tick), 0)
	t.mu.Lock()
	defer t.mu.Unlock()
	d := descriptor{file: fileOf(fd), block: t.blockOf(c.arg(handle), c.Tick), born: c.Tick}
	if d.block != nil {
		d.block.exports++
	}
	t.descriptors[fd] = d
	t.exported.Add(1)
}

// noticeClosed looks for the descriptors that the program has closed.
func (t *Tracer) noticeClosed() {
	if t.exported.Load() > 0 {
		t.dropDescriptors(func(fd int, d descriptor) bool { return !os.SameFile(d.file, fileOf(fd)) })
	}
}

// dropDescriptors frees those that are closed, and the blocks that only they kept alive.
func (t *Tracer) dropDescriptors(isClosed func(fd int, d descriptor) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for fd, d := range t.descriptors {
		if !isClosed(fd, d) {
			continue
		}
		delete(t.descriptors, fd)
		t.exported.Add(-1)
		t.ledger.Free(ledger.Descriptor, uintptr(d.born), d.born, goruntime.OtherRoot)
		if d.block == nil {
			continue
		}
		d.block.exports--
		for _, id := range t.endIfUnused(d.block) {
			t.ledger.Free(ledger.Virtual, id, uint64(id), goruntime.OtherRoot)
		}
	}
}
