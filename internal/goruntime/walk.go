package goruntime

import "math/bits"

// runtime.Callers takes too long to run at every driver call. Following the frame
// pointers is far quicker, and its result serves as a key to what Callers gave before.

// FramePointers is that the chain of frame pointers leads through a goroutine's calls.
var FramePointers = &Assumption{Name: "the chain of frame pointers", selfTest: walkAgrees}

// CallbackFrames is that the chain, which a callback from C breaks, goes on at a fixed distance. See VerifyCallback.
var CallbackFrames = &Assumption{Name: "the frames of a callback from C"}

const (
	hashTurn   = 29
	hashFactor = 0x9e3779b97f4a7c15
)

// HashWith adds a word to a hash, as HashStack does with each address. Its high bits are the best.
func HashWith(hash uint64, word uintptr) uint64 {
	return (bits.RotateLeft64(hash, hashTurn) ^ uint64(word)) * hashFactor
}
