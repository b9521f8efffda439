package known

import (
	"os"
	"slices"
	"strings"
)

// Setting returns the variable and value that switch the pool off.
// It is "" if there is none, or if the user has set any of the library's variables.
func (l *Library) Setting() string {
	if len(l.Env) == 0 || slices.ContainsFunc(l.Env, Variable.isSet) {
		return ""
	}
	return l.Env[0].Name + "=" + l.Env[0].Off
}

func (v Variable) isSet() bool {
	_, set := os.LookupEnv(v.Name)
	return set
}

// StartedSwitchedOff reports whether the process started with the pool off.
// A variable that is set later may come too late.
func (l *Library) StartedSwitchedOff() bool {
	environment, _ := os.ReadFile("/proc/self/environ") // without it, the pool may be on
	return l.switchedOff(strings.Split(string(environment), "\x00"))
}

func (l *Library) switchedOff(environment []string) bool {
	return slices.ContainsFunc(l.Env, func(v Variable) bool { return slices.ContainsFunc(environment, v.isOffIn) })
}

// isOffIn takes one NAME=value of an environment.
func (v Variable) isOffIn(setting string) bool {
	value, ok := strings.CutPrefix(setting, v.Name+"=")
	return ok && strings.Contains(strings.ReplaceAll(value, " ", ""), v.Off)
}
