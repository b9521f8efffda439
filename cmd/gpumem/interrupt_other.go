//go:build !unix

package main

import "os/exec"

// interruptAsGroup leaves it to the console, which tells every process.
func interruptAsGroup(*exec.Cmd) {}
