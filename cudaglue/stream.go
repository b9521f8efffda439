package cudaglue

import "github.com/gpumem/gpumem/internal/cuda"

// Queue is where copies and launches go: a *Stream, or a *Context for its default stream.
type Queue interface {
	// Wait waits for the work that was submitted.
	Wait() error
	queue() (*Context, *Stream)
}

func (c *Context) queue() (*Context, *Stream) { return c, nil }

func (s *Stream) queue() (*Context, *Stream) {
	if s == nil {
		return nil, nil
	}
	return s.context, s
}

// onQueue calls f while the queue's context and stream are sure to last.
func onQueue(q Queue, f func(c *Context, stream uintptr) error) error {
	if q == nil {
		return describe(errUnopened)
	}
	c, s := q.queue()
	if err := c.lifetime().enter(); err != nil {
		return describe(err)
	}
	defer c.life.leave()
	if s == nil {
		return f(c, 0)
	}
	if err := s.life.enter(); err != nil {
		return describe(err)
	}
	defer s.life.leave()
	return f(c, s.handle)
}

// Stream is a CUDA stream. Its work is ordered with the default stream's.
type Stream struct {
	life    lifetime
	context *Context
	handle  uintptr
}

// NewStream creates a stream.
func (c *Context) NewStream() (*Stream, error) {
	handle, err := c.call("cuStreamCreate", cuda.Out, 0)
	if err != nil {
		return nil, err
	}
	return &Stream{life: c.owned("stream", "cuStreamDestroy_v2", handle), context: c, handle: handle}, nil
}

// Handle returns the driver's CUstream, as gpumemtest.OnlyStream takes it.
func (s *Stream) Handle() uintptr {
	if s == nil {
		return 0
	}
	return s.handle
}

// Alloc takes n bytes from the device's pool, in the stream's order.
func (s *Stream) Alloc(n int64) (Ptr, error) {
	if err := checkSize(n); err != nil {
		return 0, err
	}
	p, err := s.call("cuMemAllocAsync", cuda.Out, uintptr(n), s.Handle())
	return Ptr(p), err
}

// Free frees device memory in the stream's order.
func (s *Stream) Free(p Ptr) error {
	_, err := s.call("cuMemFreeAsync", uintptr(p), s.Handle())
	return err
}

// Wait waits for the stream's work, and returns the error of a kernel that failed.
func (s *Stream) Wait() error {
	_, err := s.call("cuStreamSynchronize", s.Handle())
	return err
}

// Close destroys the stream.
func (s *Stream) Close() error {
	if s == nil {
		return describe(errUnopened)
	}
	return describe(s.life.close())
}

func (s *Stream) call(name string, args ...uintptr) (out uintptr, err error) {
	if s == nil {
		return 0, describe(errUnopened)
	}
	if err := s.life.enter(); err != nil {
		return 0, describe(err)
	}
	defer s.life.leave()
	return s.context.call(name, args...)
}
