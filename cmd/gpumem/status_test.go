//go:build linux && cgo

package main

import "testing"

func TestFindingSetsTheStatusThoughTestMainDropsIt(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import ("os"; "testing")
func TestMain(m *testing.M) { m.Run(); os.Exit(0) }
func TestLeak(t *testing.T) { Alloc(8) }`})
	p.test(findings, "", "1 with findings")
}

func TestLeakThatOnlyAHighCountBringsOutComesBack(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import "testing"
var runs int
func TestLeak(t *testing.T) {
	GPU()
	if runs++; runs%10 == 0 { Alloc(8) }
}`})
	p.test(findings, "-count=25", "1 with findings", "Leaks, largest first:\n  8 B")
}
