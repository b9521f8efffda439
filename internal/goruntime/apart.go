package goruntime

import (
	"io"
	"reflect"
	"testing"
	"unsafe"
)

// SecondRun is that a test can be run again in a tree of tests that we build ourselves. Apart tests it.
var SecondRun = &Assumption{
	Name: "the private state of a tree of tests",
	Cost: "gpumem test does not run a suspect again, so it keeps its first verdict",
}

// private returns a field of the struct that p points to, ready to be read or set. It panics if there is none.
func private(p reflect.Value, name string) reflect.Value {
	f := p.Elem().FieldByName(name)
	return reflect.NewAt(f.Type(), unsafe.Pointer(f.UnsafeAddr())).Elem()
}

// Apart returns a function that runs a test under t's name and flags, in a tree of its own, so that its
// log and its failure reach nobody. Only around's cleanups see a panic in it.
// It returns nil if this Go does not allow that.
func (t *Test) Apart() (run func(around, test func(*testing.T))) {
	if t == nil || !SecondRun.Holds() || !PanicFrames.Holds() {
		return nil
	}
	defer func() {
		if recover() != nil { // a field is missing, and run stays nil
			SecondRun.Fail()
		}
	}()
	original := (*testing.T)(t.t)
	from, root := reflect.ValueOf(original), reflect.ValueOf(new(testing.T))
	clone := func(p reflect.Value, names ...string) reflect.Value {
		fresh := reflect.New(p.Type().Elem())
		for _, name := range names {
			private(fresh, name).Set(private(p, name))
		}
		return fresh
	}
	state := clone(private(from, "tstate"), "maxParallel", "deadline")
	match := clone(private(private(from, "tstate"), "match"), "filter", "skip", "matchFunc")
	private(match, "subNames").Set(reflect.MakeMap(private(match, "subNames").Type()))
	private(state, "match").Set(match)
	private(state, "startParallel").Set(reflect.ValueOf(make(chan bool)))
	private(state, "running").SetInt(1)
	private(root, "tstate").Set(state)
	private(root, "w").Set(reflect.ValueOf(io.Discard))
	private(root, "level").SetInt(0)
	return func(around, test func(*testing.T)) {
		// Package testing runs a parallel test once its parent returns, so it needs one that is run in turn.
		root.Interface().(*testing.T).Run(original.Name(), func(parent *testing.T) {
			private(reflect.ValueOf(parent), "level").SetInt(0) // or its name would prefix the test's
			around(parent)
			parent.Run(original.Name(), test)
		})
	}
}
