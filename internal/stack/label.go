package stack

import (
	"context"
	"reflect"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

// A goroutine inherits its profiler labels from the one that starts it, which is
// how a scope knows its descendants. Package pprof reads labels only from a context,
// so we wrap the goroutine's own in one. The runtime promises to keep both linknames.

//go:linkname getLabels runtime/pprof.runtime_getProfLabel
func getLabels() unsafe.Pointer

//go:linkname setLabels runtime/pprof.runtime_setProfLabel
func setLabels(unsafe.Pointer)

const labelKey = "gpumem"

type labelled struct {
	labels unsafe.Pointer // which never change, and whose address this keeps from being reused
	value  string
}

// recent spares most events the way through package pprof.
var recent [251]atomic.Pointer[labelled]

func slotOf(labels unsafe.Pointer) *atomic.Pointer[labelled] {
	return &recent[uintptr(labels)%uintptr(len(recent))]
}

// Label returns the calling goroutine's scope label, or "".
func Label() string {
	labels := getLabels()
	if labels == nil {
		return ""
	}
	if known := slotOf(labels).Load(); known != nil && known.labels == labels {
		return known.value
	}
	value, _ := pprof.Label(carrier{labels}, labelKey)
	return value
}

// SetLabel adds a scope label to the calling goroutine's labels. The function that it
// returns undoes that, unless it runs elsewhere or the program has set other labels since.
func SetLabel(value string) (restore func()) {
	goroutine, before := Goroutine(), getLabels()
	pprof.SetGoroutineLabels(WithLabel(carrier{before}, value))
	ours := getLabels()
	slotOf(ours).Store(&labelled{ours, value})
	return func() {
		if getLabels() == ours && Goroutine() == goroutine {
			setLabels(before)
		}
	}
}

// WithLabel returns a context for pprof.Do that carries a scope label.
func WithLabel(ctx context.Context, value string) context.Context {
	return pprof.WithLabels(ctx, pprof.Labels(labelKey, value))
}

// carrier is a context for package pprof alone: it answers every key with the labels.
type carrier struct{ labels unsafe.Pointer }

func (carrier) Deadline() (time.Time, bool) { return time.Time{}, false }
func (carrier) Done() <-chan struct{}       { return nil }
func (carrier) Err() error                  { return nil }

func (c carrier) Value(any) any {
	if c.labels == nil {
		return nil
	}
	return reflect.NewAt(labelsType(), c.labels).Interface()
}

var labelsType = sync.OnceValue(func() reflect.Type {
	spy := &keySpy{Context: context.Background()}
	ctx := pprof.WithLabels(spy, pprof.Labels())
	return reflect.TypeOf(ctx.Value(spy.key)).Elem()
})

type keySpy struct {
	context.Context
	key any
}

func (s *keySpy) Value(key any) any {
	s.key = key
	return nil
}
