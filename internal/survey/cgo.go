package survey

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
)

// turnCgoOn is for a project that builds without cgo, which the trace needs. It reports whether it did so.
func turnCgoOn(env goEnv) (turnedOn bool, err error) {
	if env.CgoEnabled != "0" || runtime.GOOS != "linux" {
		return false, nil
	}
	compiler, _, _ := strings.Cut(strings.TrimSpace(env.CC), " ")
	if _, err := exec.LookPath(compiler); err != nil {
		return false, fmt.Errorf("measuring needs cgo, which is off, and there is no C compiler %q "+
			"to turn it on with; install gcc or clang, or name yours in CC", compiler)
	}
	return true, os.Setenv("CGO_ENABLED", "1")
}

const (
	purego      = "github.com/ebitengine/purego"
	soundPurego = "v0.11.3"
)

// puregoWarning is "" unless the tests have a version that can crash with cgo on.
func (b *build) puregoWarning() string {
	p := b.byPath[purego]
	if p == nil || p.Module == nil {
		return ""
	}
	version := cmp.Or(p.Module.Replace, p.Module).Version
	var minor int
	if _, err := fmt.Sscanf(version, "v0.%d", &minor); err != nil || minor >= 11 {
		return ""
	}
	return fmt.Sprintf("purego %s can crash with no message once cgo is on, as it is here, when a goroutine ends "+
		"that is locked to its thread; %s does not: go get %s@%[2]s", version, soundPurego, purego)
}
