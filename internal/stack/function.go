package stack

import (
	"cmp"
	"regexp"
	"strings"
)

var closureSuffix = regexp.MustCompile(`(\.(func|gowrap|deferwrap)?\d+|-range\d+)+$`)

// UsersFunction names the function of UsersLine in a way that survives edits and build flags. It is stored in baselines.
// The compiler numbers function literals, and prefixes them with whatever they were inlined into, so of
// those only the name of the function around them is kept.
func (s *Site) UsersFunction() string {
	f, ok := s.UsersLine()
	if !ok || f.Library != "" { // the names of native code come and go with its symbols
		return cmp.Or(s.Caller(), "native code")
	}
	name := withoutTypeArguments(f.Function)
	if around := closureSuffix.ReplaceAllString(name, ""); around != name {
		return around[strings.LastIndexByte(around, '.')+1:] + ".func"
	}
	return name
}
