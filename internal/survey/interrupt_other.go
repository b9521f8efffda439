//go:build !unix

package survey

import "os/exec"

// interruptAsGroup leaves it to the console, which tells every process.
func interruptAsGroup(*exec.Cmd) {}
