package trace

import (
	"slices"

	"github.com/gpumem/gpumem/internal/ledger"
)

// A block that a pool hands out and takes back during a capture is the graph's scratch: each launch uses
// it again, and calls no pool. So that a launch has the peak which its capture had, it gets a step for that.

// capturedBlock is a block that was handed out during a capture. The times are its capture's blockEvents.
type capturedBlock struct {
	ledger.Share
	address   uintptr
	from, til int // til is 0 if it has not come back
}

// capturedBlocks is the part of a capture that is about pools.
type capturedBlocks struct {
	blocks      []capturedBlock
	blockEvents int
}

// captureBlock tells the captures that the call's thread began of a block, which has no bytes if it comes back.
func (t *Tracer) captureBlock(c *call, address uintptr, bytes int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, open := range t.captureOfStream {
		if key.handle == open.origin && open.thread == c.Thread {
			open.pooled.add(ledger.Share{Amount: ledger.Amount{Count: 1, Bytes: bytes}, Site: c.Site}, address)
		}
	}
}

func (b *capturedBlocks) add(block ledger.Share, address uintptr) {
	b.blockEvents++
	if block.Bytes > 0 {
		b.blocks = append(b.blocks, capturedBlock{Share: block, address: address, from: b.blockEvents})
		return
	}
	for i := range slices.Backward(b.blocks) {
		if b.blocks[i].address == address && b.blocks[i].til == 0 {
			b.blocks[i].til = b.blockEvents
			return
		}
	}
}

// scratchAtPeak returns the scratch that was in use when there was most of it.
func (b *capturedBlocks) scratchAtPeak() (scratch []ledger.Share) {
	change := make([]int64, b.blockEvents+1)
	for _, block := range b.blocks {
		if block.til != 0 {
			change[block.from], change[block.til] = block.Bytes, -block.Bytes
		}
	}
	var live, peak int64
	var peakTime int
	for time, bytes := range change {
		live += bytes
		if live > peak {
			peak, peakTime = live, time
		}
	}
	for _, block := range b.blocks {
		if block.from <= peakTime && peakTime < block.til {
			scratch = append(scratch, block.Share)
		}
	}
	return scratch
}
