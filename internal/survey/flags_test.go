package survey

import (
	"strings"
	"testing"
)

func parsed(t *testing.T, args ...string) *command {
	t.Helper()
	c, err := parse(args)
	succeeds(t, err)
	return c
}

// ourFlags come before the user's: a cached pass leaves no result, and a stripped binary has no native frames.
var ourFlags = []string{"-count=1", "-ldflags=-s=false -w=false"}

func TestParseSplitsACommandLineAsGoTestDoes(t *testing.T) {
	type parts struct{ Flags, Packages, Rest, Selecting string }
	for line, want := range map[string]parts{
		"":                        {},
		"./a ./b":                 {Packages: "./a ./b"},
		"-v ./a -run X":           {Flags: "-v=true -run=X", Packages: "./a"},
		"--run=X=Y -test.short":   {Flags: "-run=X=Y -short=true"},
		"-v=false ./a":            {Flags: "-v=false", Packages: "./a"},
		"-run -v":                 {Flags: "-run=-v"},
		"-count 3":                {Flags: "-count=3"},
		"-tags gpu -v -race":      {Flags: "-tags=gpu -v=true -race=true", Selecting: "-tags=gpu -race=true"},
		"./a -v ./b -short":       {Flags: "-v=true", Packages: "./a", Rest: "./b -short"},
		"./a -args -v ./b":        {Packages: "./a", Rest: "-args -v ./b"},
		"-- -v":                   {Rest: "-- -v"},
		"./a -model big -v":       {Flags: "-v=true", Packages: "./a", Rest: "-model big"},
		"-quick -v":               {Flags: "-v=true", Rest: "-quick"},
		"-model=big ./a":          {Rest: "-model=big ./a"},
		"-update -C d -overlay o": {},
	} {
		c := parsed(t, strings.Fields(line)...)
		same(t, line+": our flags", c.flags[:len(ourFlags)], ourFlags)
		got := parts{
			Flags:     strings.Join(c.flags[len(ourFlags):], " "),
			Packages:  strings.Join(c.packages, " "),
			Rest:      strings.Join(c.rest, " "),
			Selecting: strings.Join(c.selecting, " "),
		}
		same(t, line, got, want)
	}
}

func TestUpdateIsOnOnlyIfItsLastValueIsTrue(t *testing.T) {
	for line, want := range map[string]bool{
		"":                      false,
		"-update":               true,
		"./a --update=1":        true,
		"-update -update=false": false,
		"-args -update":         false,
		"-run -update":          false,
	} {
		same(t, line, parsed(t, strings.Fields(line)...).is("update"), want)
	}
}

func TestFlagWithoutItsValueIsNamed(t *testing.T) {
	_, err := parse([]string{"./a", "-run"})
	if err == nil || err.Error() != "the flag -run needs a value" {
		t.Errorf("the error is %v", err)
	}
}

func TestUsersLinkerFlagsComeAfterOurs(t *testing.T) {
	for value, want := range map[string]string{
		"":             "-s=false -w=false ",
		"-X=a.b=c":     "-s=false -w=false -X=a.b=c",
		" -s":          "-s=false -w=false  -s",
		"all=-X a.b=c": "all=-s=false -w=false -X a.b=c",
	} {
		same(t, value, parsed(t, "-ldflags", value).flags[len(ourFlags):], []string{"-ldflags=" + want})
	}
}

func TestOnlyWhatWeWouldOverrideIsTakenFromGOFLAGS(t *testing.T) {
	for goflags, want := range map[string][]string{
		"":                                  nil,
		"-mod=mod -tags=count":              nil,
		"-count=2 -v --json -overlay=o":     {"-count=2", "--json", "-overlay=o"},
		`'-ldflags=-X a.b=c' "-ldflags=-s"`: {"-ldflags=-X a.b=c", "-ldflags=-s"},
		`"" '`:                              nil,
	} {
		same(t, goflags, fromGOFLAGS(goflags), want)
	}
}

func TestOurFlagsAreChecked(t *testing.T) {
	for line, want := range map[string]string{
		"-repeat 0 -timeout 0": "",
		"-update -peaks":       "",
		"-c -peaks":            "",
		"-peaks":               "-peaks goes with -update",
		"-repeat -1":           "from 0 to 1000",
		"-repeat 1001":         "from 0 to 1000",
		"-repeat many":         "from 0 to 1000",
		"-timeout soon":        "such as 30m",
	} {
		_, err := parsed(t, strings.Fields(line)...).settings()
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: the error is %v, want %q", line, err, want)
		}
	}
}

func TestRepeatWritesNoneOfTheRunsFiles(t *testing.T) {
	for args, want := range map[string]string{
		"p.test":                          "p.test OURS",
		"p.test -model big data":          "p.test OURS -model big data",
		"p.test -test.v -test.count 3 -x": "p.test OURS -x",
		"p.test --test.skip=A/b":          "p.test OURS|A/b",
		"p.test -test.run=A/b":            "p.test -test.v=test2json -test.count=8 -test.run=A/b -test.skip=^(Example|Fuzz)",
		"wrap -q p.test -test.paniconexit0 -test.coverprofile=c -test.run=A -test.short": "wrap -q p.test OURS -test.short",
	} {
		s := &supervisor{args: strings.Fields(args)}
		want = strings.Replace(want, "OURS", "-test.v=test2json -test.count=8 -test.run=^(A|B)$ -test.skip=^(Example|Fuzz)", 1)
		batch := []suspect{{Test: testID{Name: "A"}, Most: 5}, {Test: testID{Name: "B"}, Most: 3}}
		same(t, args, strings.Join(s.repeatArgs(batch), " "), want)
	}
}

func TestOnlyAnOldPuregoGetsAWarning(t *testing.T) {
	for version, want := range map[string]bool{"v0.9.1": true, "v0.10.2": true, "v0.11.0": false, "v1.0.0": false, "": false} {
		b := &build{byPath: map[string]*goPackage{purego: {Module: &goModule{Version: version}}}}
		same(t, version, strings.Contains(b.puregoWarning(), "go get "+purego+"@v0.11.3"), want)
	}
}
