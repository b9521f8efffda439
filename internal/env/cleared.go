package env

import (
	"os"
	"strings"
	"sync"
)

// A test of configuration may call os.Clearenv, and never put the environment back.
// That must not change the device, nor end GPUMEM_DEVICE=gpu or an update in silence.

// atStart is the environment that the process started with.
var atStart = environment()

// environment returns all variables. To look each one up would put it in the key of go test's cache.
func environment() map[string]string {
	all := map[string]string{}
	for _, setting := range os.Environ() {
		name, value, _ := strings.Cut(setting, "=")
		all[name] = value
	}
	return all
}

// pinned holds the values of the variables that Pin has read, by their names.
var pinned sync.Map

// Pin is for gpumem's first use. The device that was asked for then is what a cleared environment stands for.
func Pin() {
	for _, name := range []string{"GPUMEM_DEVICE", "GPUMEM_CUPTI"} {
		pinned.Store(name, Get(name))
	}
}

// Get is os.Getenv, but for a variable that went with the rest of the environment, or that chose the device.
func Get(name string) string {
	value, isSet := os.LookupEnv(name)
	if isSet {
		return value
	}
	earlier, isPinned := earlierValue(name)
	choseTheDevice := isPinned && normal(earlier) != "gpu" // which cannot change any more, unlike strictness
	if earlier != "" && (choseTheDevice || wasCleared()) {
		return earlier
	}
	return ""
}

func earlierValue(name string) (value string, isPinned bool) {
	if value, ok := pinned.Load(name); ok {
		return value.(string), true
	}
	return atStart[name], false
}

// wasCleared reports whether most of the first variables are gone. A test may well set PATH or HOME again.
func wasCleared() bool {
	now, left := environment(), 0
	for name := range atStart {
		if _, isSet := now[name]; isSet {
			left++
		}
	}
	return 2*left <= len(atStart)
}
