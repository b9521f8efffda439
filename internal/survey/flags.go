package survey

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpumem/gpumem/internal/env"
)

// The flags of go test, by whether they take a value and whether they change which files are built.
var (
	selectValue  = strings.Fields("C tags mod modfile compiler")
	selectSwitch = strings.Fields("race msan asan")
	otherValue   = strings.Fields(`asmflags bench benchtime blockprofile blockprofilerate buildmode count covermode
		coverpkg coverprofile cpu cpuprofile exec fuzz fuzzminimizetime fuzztime gccgoflags gcflags installsuffix
		ldflags list memprofile memprofilerate mutexprofile mutexprofilefraction o outputdir overlay p parallel
		pgo pkgdir repeat run shuffle skip timeout toolexec trace vet`)
	otherSwitch = strings.Fields(`a artifacts benchmem buildvcs c cover failfast fullpath h help json linkshared
		modcacherw n peaks short trimpath update v work x`)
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
	const uncached = "-count=1" // a cached pass leaves no result
	c := &command{values: map[string]string{}, flags: []string{uncached, "-ldflags=" + keepSymbols}}
	for closed := false; len(args) > 0; {
		arg := args[0]
		isFlag := strings.HasPrefix(arg, "-")
		if arg == "-args" || arg == "--args" || arg == "--" || !isFlag && closed {
			c.rest = append(c.rest, args...)
			break
		}
		args = args[1:]
		if !isFlag {
			c.packages = append(c.packages, arg)
			continue
		}
		name, value, hasValue := splitFlag(arg)
		takesValue := slices.Contains(selectValue, name) || slices.Contains(otherValue, name)
		isSwitch := slices.Contains(selectSwitch, name) || slices.Contains(otherSwitch, name)
		closed = closed || len(c.packages) > 0
		switch {
		case !takesValue && !isSwitch:
			c.rest, closed = append(c.rest, arg), true
			if !hasValue && len(args) > 0 && !strings.HasPrefix(args[0], "-") {
				c.rest, args = append(c.rest, args[0]), args[1:]
			}
			continue
		case hasValue:
		case isSwitch:
			value = "true"
		case len(args) == 0:
			return nil, fmt.Errorf("the flag -%s needs a value", name)
		default:
			value, args = args[0], args[1:]
		}
		c.add(name, value)
	}
	return c, nil
}

func splitFlag(word string) (name, value string, hasValue bool) {
	return strings.Cut(strings.TrimPrefix(strings.TrimLeft(word, "-"), "test."), "=")
}

func (c *command) add(name, value string) {
	c.values[name] = value
	switch name {
	case "update", "peaks", "repeat", "overlay", "exec", "C":
		return
	case "ldflags":
		if hasPattern := value != "" && !strings.HasPrefix(strings.TrimSpace(value), "-"); hasPattern {
			pattern, flags, _ := strings.Cut(value, "=")
			value = pattern + "=" + keepSymbols + " " + flags
		} else {
			value = keepSymbols + " " + value
		}
	}
	c.flags = append(c.flags, "-"+name+"="+value)
	if slices.Contains(selectValue, name) || slices.Contains(selectSwitch, name) {
		c.selecting = append(c.selecting, "-"+name+"="+value)
	}
}

// addLinkerFlag adds to each -ldflags, since for each package only the last that matches counts.
func (c *command) addLinkerFlag(flag string) {
	for i := range c.flags {
		if strings.HasPrefix(c.flags[i], "-ldflags=") {
			c.flags[i] += " " + flag
		}
	}
}

// settings checks our own flags.
func (c *command) settings() (s settings, err error) {
	const goTestsTimeout = "10m"
	s = settings{Repeat: defaultRepeat, Peaks: c.is("peaks")}
	if value, isSet := c.values["repeat"]; isSet {
		s.Repeat, err = strconv.Atoi(value)
		if err != nil || s.Repeat < 0 || s.Repeat > maxRepeat {
			return s, fmt.Errorf("-repeat takes a number from 0 to %d, not %q", maxRepeat, value)
		}
	}
	s.Timeout, err = time.ParseDuration(cmp.Or(c.values["timeout"], goTestsTimeout))
	switch {
	case err != nil:
		return s, fmt.Errorf("-timeout: %w; give it a duration such as 30m", err)
	case c.is("update") && c.is("c"):
		return s, errors.New("-c runs no test, so -update would record nothing; run the binary with GPUMEM_UPDATE=1")
	case s.Peaks && !c.is("update") && !c.is("c") && !env.Updating():
		return s, errors.New("-peaks goes with -update; a peak that is recorded is held with no flag")
	}
	return s, nil
}

const maxRepeat = 1000

var overridden = strings.Fields("count exec json ldflags overlay timeout")

// fromGOFLAGS returns those of its flags that ours on the command line would override.
func fromGOFLAGS(goflags string) (args []string) {
	for _, word := range regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`).FindAllString(goflags, -1) {
		if word[0] == '"' || word[0] == '\'' {
			word = strings.Trim(word, word[:1])
		}
		if name, _, _ := splitFlag(word); slices.Contains(overridden, name) {
			args = append(args, word)
		}
	}
	return args
}

// testFlag is one of package testing's flags among a test binary's arguments.
type testFlag struct {
	name, value string // the name has no "test."
	from, to    int    // its words
}

// testSwitches are those that take no value.
var testSwitches = strings.Fields("artifacts benchmem failfast fullpath fuzzworker paniconexit0 short v")

func testFlags(args []string) iter.Seq[testFlag] {
	return func(yield func(testFlag) bool) {
		for i := 0; i < len(args) && args[i] != "--"; i++ {
			setting, isTests := strings.CutPrefix(strings.TrimLeft(args[i], "-"), "test.")
			if !isTests || args[i][0] != '-' {
				continue
			}
			name, value, hasValue := strings.Cut(setting, "=")
			from := i
			if !hasValue && slices.Contains(testSwitches, name) {
				value = "true"
			} else if !hasValue && i+1 < len(args) {
				i++
				value = args[i]
			}
			if !yield(testFlag{name, value, from, i + 1}) {
				return
			}
		}
	}
}
