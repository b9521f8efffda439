// Package runner shows a test that fails when a child process is left holding GPU memory. It needs the build tag nvml.
package runner
