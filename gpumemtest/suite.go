package gpumemtest

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/survey"
)

// CheckMain runs a package's tests from TestMain, reports the leaks that no test's own check
// did, and exits with the tests' status, or with 1 if they passed but leaked. The tests run even
// without a GPU. It takes MaxLeak, IgnoreLeak, IgnoreHandles, ExplicitFree, ReclaimWith, Counter,
// Grace and Headroom.
//
//	func TestMain(m *testing.M) { gpumemtest.CheckMain(m, gpumemtest.IgnoreLeak("libcufft.so")) }
func CheckMain(m *testing.M, opts ...Option) {
	plan, err := newPlan(inCheckMain, opts)
	if m == nil {
		err = errors.New("CheckMain's testing.M is nil; pass the one that TestMain gets")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, check.Explain(err))
		os.Exit(1)
	}
	os.Exit(survey.BeforeExit(check.Suite(plan, m.Run)))
}
