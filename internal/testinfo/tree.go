package testinfo

import (
	"io"
	"reflect"
	"testing"
	"unsafe"
)

// field returns a private field of a struct that p points to, ready to be read or set. It panics if there is none.
func field(p reflect.Value, name string) reflect.Value {
	f := p.Elem().FieldByName(name)
	return reflect.NewAt(f.Type(), unsafe.Pointer(f.UnsafeAddr())).Elem()
}

// Root returns the unnamed test around all others, whose cleanups run after the last of them.
func (t *Test) Root() *testing.T {
	p := t.t
	for peek[unsafe.Pointer](p, fields().parent) != nil {
		p = peek[unsafe.Pointer](p, fields().parent)
	}
	return (*testing.T)(p)
}

// Started reports whether a subtest of this name has run, or true if that is not known. It is for a cleanup of Root.
func (t *Test) Started(subtest string) (started bool) {
	defer func() { started = recover() != nil || started }()
	return field(field(field(reflect.ValueOf((*testing.T)(t.t)), "tstate"), "match"), "subNames").MapIndex(reflect.ValueOf(subtest)).IsValid()
}

// Apart returns a function that runs a test under t's name and flags, in a tree of its own, so that its
// log and its failure reach nobody. Only around's cleanups see a panic in it. It is nil if this Go does not allow that.
func (t *Test) Apart() (run func(around, test func(*testing.T))) {
	defer func() { _ = recover() }() // a field is missing, and run stays nil
	original := (*testing.T)(t.t)
	from, root := reflect.ValueOf(original), reflect.ValueOf(new(testing.T))
	clone := func(p reflect.Value, names ...string) reflect.Value {
		fresh := reflect.New(p.Type().Elem())
		for _, name := range names {
			field(fresh, name).Set(field(p, name))
		}
		return fresh
	}
	state := clone(field(from, "tstate"), "maxParallel", "deadline")
	match := clone(field(field(from, "tstate"), "match"), "filter", "skip", "matchFunc")
	field(match, "subNames").Set(reflect.MakeMap(field(match, "subNames").Type()))
	field(state, "match").Set(match)
	field(state, "startParallel").Set(reflect.ValueOf(make(chan bool)))
	field(state, "running").SetInt(1)
	field(root, "tstate").Set(state)
	field(root, "w").Set(reflect.ValueOf(io.Discard))
	field(root, "level").SetInt(0)
	return func(around, test func(*testing.T)) {
		// Package testing runs a parallel test once its parent returns, so it needs one that is run in turn.
		root.Interface().(*testing.T).Run(original.Name(), func(parent *testing.T) {
			field(reflect.ValueOf(parent), "level").SetInt(0) // or its name would prefix the test's
			around(parent)
			parent.Run(original.Name(), test)
		})
	}
}
