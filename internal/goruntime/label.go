package goruntime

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

// Labels is that a goroutine's labels can be read, and pass to the goroutines that it starts.
var Labels = &Assumption{
	Name: "the hooks behind profiler labels",
	Cost: "a check cannot be measured if another goroutine uses the GPU meanwhile",
	selfTest: func() bool {
		pprof.SetGoroutineLabels(context.Background())
		restore := setLabel("self-test")
		var inherited string
		onNewGoroutine(func() { inherited = readLabel(getLabels()) })
		restore()
		return inherited == "self-test" && readLabel(getLabels()) == ""
	},
}

const labelKey = "gpumem"

type knownLabel struct {
	labels unsafe.Pointer // these never change, and this reference keeps their address from being reused
	value  string
}

// recentLabels spares most events the way through package pprof.
var recentLabels [251]atomic.Pointer[knownLabel]

func labelSlot(labels unsafe.Pointer) *atomic.Pointer[knownLabel] {
	return &recentLabels[uintptr(labels)%uintptr(len(recentLabels))]
}

// Label returns the calling goroutine's scope label, or "".
func Label() string {
	label, _ := LabelAndOrigin()
	return label
}

// LabelAndOrigin also reports whether pprof.Do may have given the label, which always makes new labels.
// It has not if the goroutine still has the very ones that SetLabel made.
func LabelAndOrigin() (label string, mayBeFromDo bool) {
	labels := getLabels()
	if labels == nil || !Labels.Holds() {
		return "", false
	}
	if known := labelSlot(labels).Load(); known != nil && known.labels == labels {
		return known.value, false
	}
	label = readLabel(labels)
	return label, label != ""
}

func readLabel(labels unsafe.Pointer) string {
	value, _ := pprof.Label(carrier{labels}, labelKey)
	return value
}

// SetLabel adds a scope label to the calling goroutine's labels. The function that it
// returns undoes that, unless it runs elsewhere or the program has set other labels since.
func SetLabel(value string) (restore func()) {
	if !Labels.Holds() {
		return func() {}
	}
	return setLabel(value)
}

func setLabel(value string) (restore func()) {
	goroutine, before := Goroutine(), getLabels()
	pprof.SetGoroutineLabels(WithLabel(carrier{before}, value))
	ours := getLabels()
	labelSlot(ours).Store(&knownLabel{ours, value})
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

// labelsType is the private type of what package pprof keeps in a context, under a private key.
var labelsType = sync.OnceValue(func() reflect.Type {
	spy := &keySpy{Context: context.Background()}
	ctx := pprof.WithLabels(spy, pprof.Labels())
	return reflect.TypeOf(ctx.Value(spy.key)).Elem()
})

// keySpy is a context that notes the key which it is asked for.
type keySpy struct {
	context.Context
	key any
}

func (s *keySpy) Value(key any) any {
	s.key = key
	return nil
}
