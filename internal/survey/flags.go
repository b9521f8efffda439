package survey

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The flags of go test, by whether they take a value and whether they change which files are built.
var (
	selectValue  = strings.Fields("C tags mod modfile compiler")
	selectSwitch = strings.Fields("race msan asan")
	otherValue   = strings.Fields(`asmflags bench benchtime blockprofile blockprofilerate buildmode count covermode coverpkg coverprofile
		cpu cpuprofile exec fuzz fuzzminimizetime fuzztime gccgoflags gcflags installsuffix ldflags list memprofile memprofilerate
		mutexprofile mutexprofilefraction o outputdir overlay p parallel pgo pkgdir run shuffle skip timeout toolexec trace vet`)
	otherSwitch = strings.Fields("a artifacts benchmem buildvcs c cover failfast fullpath h help json linkshared modcacherw n short trimpath update v work x")
)

// command is a command line of go test, taken apart.
type command struct {
	flags, packages, rest []string // rest is for the test binary
	selecting             []string // those of the flags that go list needs too
	values                map[string]string
}

func (c *command) is(name string) bool {
	on, _ := strconv.ParseBool(c.values[name]) // go test reports a bad value
	return on
}

// keepSymbols undoes the stripping that go test asks of the linker. The user's own flags come later, and win.
const keepSymbols = "-s=false -w=false"

// parse follows go test: packages are one run of words, and a flag that it does not know ends them.
func parse(args []string) (*command, error) {
	c := &command{values: map[string]string{}, flags: []string{"-count=1", "-ldflags=" + keepSymbols}} // a cached pass leaves no result
	for closed := false; len(args) > 0; {
		arg := args[0]
		if arg == "-args" || arg == "--args" || arg == "--" || !strings.HasPrefix(arg, "-") && closed {
			c.rest = append(c.rest, args...)
			break
		}
		if args = args[1:]; !strings.HasPrefix(arg, "-") {
			c.packages = append(c.packages, arg)
			continue
		}
		name, value, hasValue := strings.Cut(strings.TrimPrefix(strings.TrimLeft(arg, "-"), "test."), "=")
		closed = closed || len(c.packages) > 0
		switch takesValue := slices.Contains(selectValue, name) || slices.Contains(otherValue, name); {
		case hasValue && (takesValue || slices.Contains(selectSwitch, name) || slices.Contains(otherSwitch, name)):
		case takesValue && len(args) == 0:
			return nil, fmt.Errorf("the flag -%s needs a value", name)
		case takesValue:
			value, args = args[0], args[1:]
		case slices.Contains(selectSwitch, name) || slices.Contains(otherSwitch, name):
			value = "true"
		default:
			if c.rest, closed = append(c.rest, arg), true; !hasValue && len(args) > 0 && !strings.HasPrefix(args[0], "-") {
				c.rest, args = append(c.rest, args[0]), args[1:]
			}
			continue
		}
		c.add(name, value)
	}
	return c, nil
}

func (c *command) add(name, value string) {
	switch c.values[name] = value; name {
	case "update", "overlay", "C":
		return
	case "ldflags":
		if pattern, flags, _ := strings.Cut(value, "="); value != "" && !strings.HasPrefix(strings.TrimSpace(value), "-") {
			value = pattern + "=" + keepSymbols + " " + flags
		} else {
			value = keepSymbols + " " + value
		}
	}
	if c.flags = append(c.flags, "-"+name+"="+value); slices.Contains(selectValue, name) || slices.Contains(selectSwitch, name) {
		c.selecting = append(c.selecting, "-"+name+"="+value)
	}
}

// fromGOFLAGS returns those of its flags that ours on the command line would override.
func fromGOFLAGS(goflags string) (args []string) {
	for _, word := range regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`).FindAllString(goflags, -1) {
		if word[0] == '"' || word[0] == '\'' {
			word = strings.Trim(word, word[:1])
		}
		if name, _, _ := strings.Cut(strings.TrimLeft(word, "-"), "="); slices.Contains([]string{"count", "json", "ldflags", "overlay"}, name) {
			args = append(args, word)
		}
	}
	return args
}
