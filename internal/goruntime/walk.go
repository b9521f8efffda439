package goruntime

// runtime.Callers takes too long to run at every driver call. Following the frame
// pointers is far quicker, and its result serves as a key to what Callers gave before.

// FramePointers is that the chain of frame pointers leads through a goroutine's calls.
var FramePointers = &Assumption{Name: "the chain of frame pointers", selfTest: walkAgrees}

// CallbackFrames is that the chain, which a callback from C breaks, goes on at a fixed distance. See VerifyCallback.
var CallbackFrames = &Assumption{Name: "the frames of a callback from C"}

// WalkStack fills buffer with the stack's return addresses, innermost first. In a callback from C it
// leaves out those of the callback itself. It returns nil if they do not fit, or cannot be had this way.
func WalkStack(buffer []uintptr, inCallback bool) []uintptr {
	if !FramePointers.Holds() || inCallback && !CallbackFrames.Holds() {
		return nil
	}
	return walkStack(buffer, inCallback)
}
