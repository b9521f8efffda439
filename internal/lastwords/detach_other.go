//go:build !linux

package lastwords

import "os/exec"

// This build loads no driver, so nothing is ever refused.
func detach(*exec.Cmd) {}
