package env

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// only sets one NAME=value, and empties the other variables.
func only(t *testing.T, setting string) {
	for _, name := range Variables {
		t.Setenv(name, "")
	}
	name, value, _ := strings.Cut(setting, "=")
	t.Setenv(name, value)
}

func TestCaseAndSpaceMatterOnlyInAPath(t *testing.T) {
	for setting, want := range map[string]Settings{
		"GPUMEM_DEVICE=":                     {},
		"GPUMEM_DEVICE= GPU ":                {Strict: true},
		"GPUMEM_DEVICE=Sim":                  {Simulated: true},
		"GPUMEM_CUPTI=OFF ":                  {CUPTI: Off},
		"GPUMEM_CUPTI=/opt/CUDA/libcupti.so": {CUPTI: "/opt/CUDA/libcupti.so"},
		"GPUMEM_STACK=Full":                  {},
	} {
		only(t, setting)
		if got, err := Read(); got != want || err != nil {
			t.Errorf("%q gives %+v and %v, want %+v", setting, got, err, want)
		}
	}
}

func TestUnknownValueIsAnErrorThatNamesItsVariable(t *testing.T) {
	for _, name := range []string{"GPUMEM_DEVICE", "GPUMEM_STACK", "GPUMEM_UPDATE"} {
		only(t, name+"=true")
		if _, err := Read(); err == nil || !strings.HasPrefix(err.Error(), name+`="true" is unknown`) {
			t.Errorf("%s=true gives %v", name, err)
		}
	}
}

// A run that records compares nothing, so it must never start by accident.
func TestOnlyOneAsksForAnUpdate(t *testing.T) {
	const padded = " 1 "
	for value, want := range map[string]bool{"": false, "0": false, "1": true, padded: true} {
		only(t, "GPUMEM_UPDATE="+value)
		if _, err := Read(); Updating() != want || err != nil {
			t.Errorf("GPUMEM_UPDATE=%q gives %t and %v", value, Updating(), err)
		}
	}
}

// Otherwise a pass on the simulator could be served from go test's cache for a GPU.
func TestTouchPutsEachVariableInTheCacheKey(t *testing.T) {
	if os.Getenv("ENV_TEST_CHILD") != "" {
		Touch()
		return
	}
	binary, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "log") // what the go command makes the key from
	child := exec.CommandContext(t.Context(), binary, "-test.run=^"+t.Name()+"$", "-test.testlogfile="+path)
	child.Env = append(os.Environ(), "ENV_TEST_CHILD=1")
	if output, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v: %q", err, output)
	}
	log, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range Variables {
		if !strings.Contains(string(log), "getenv "+name+"\n") {
			t.Errorf("%s is missing from:\n%s", name, log)
		}
	}
}

func TestVariableOutlastsAClearingButNotItsUnsetting(t *testing.T) {
	before := atStart
	t.Cleanup(func() { atStart = before; pinned.Clear() })
	only(t, "GPUMEM_UPDATE=1")
	atStart = environment()
	t.Setenv("GPUMEM_DEVICE", "gpu") // as TestMain may
	Pin()
	for _, setting := range os.Environ() {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value) // for its cleanup
	}

	err := errors.Join(os.Unsetenv("GPUMEM_UPDATE"), os.Unsetenv("GPUMEM_DEVICE"))
	if Updating() || Strict() || err != nil {
		t.Errorf("they hold although they were unset: %v", err)
	}
	t.Setenv("GPUMEM_CUPTI", Off)
	pinned.Store("GPUMEM_CUPTI", Off)
	err = os.Unsetenv("GPUMEM_CUPTI")
	if s, _ := Read(); s.CUPTI != Off || err != nil {
		t.Errorf("the method changed to %q: %v", s.CUPTI, err)
	}
	os.Clearenv()
	if !Updating() || !Strict() {
		t.Error("they went with the environment")
	}
}
