// Gpumem checks the GPU memory of every test in packages that do not mention it.
//
//	go tool gpumem test [-update [-peaks]] [-repeat N] [go test flags] [packages]
//	go tool gpumem doctor
//
// Test runs go test and records what each test leaves on the GPU. It then repeats those that left something, in a
// new process, and fails them if that goes on growing. It edits no file, and ends with a summary.
// With -update it records today's leaks and what each package keeps, and with -peaks each test's peak too.
// From then on only more than that fails. -repeat is the most times that a test is run again.
// Doctor says what can be measured on this machine.
//
// The exit status is 0 if all is clean, 1 for findings or failed tests, 2 for misuse or a
// build that fails, 3 if nothing could be measured, and 130 after an interrupt.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/gpumem/gpumem/internal/doctor"
	"github.com/gpumem/gpumem/internal/survey"
)

const usage = `usage: go tool gpumem test [-update [-peaks]] [-repeat N] [go test flags] [packages]
       go tool gpumem doctor

test       runs go test, and fails the tests that leak GPU memory; it edits no file
-update    records today's leaks and what each package keeps, so that only more fails
-peaks     also records each test's peak
-repeat N  runs a test that left something at most N more times, to tell a cache from a leak; 8 by default
doctor     says what can be measured on this machine

Exit status: 0 clean, 1 findings or failed tests, 2 misuse or a failed build, 3 nothing measured.`

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) (status int) {
	const misuse = 2
	switch append(args, "")[0] {
	case "test":
		status, err := survey.Command(args[1:])
		if errors.Is(err, flag.ErrHelp) {
			fmt.Println(usage)
		} else if err != nil {
			fmt.Fprintln(os.Stderr, "gpumem:", err)
		}
		return status
	case survey.SuperviseVerb:
		return survey.Supervise(args[1:])
	case "doctor":
		return doctor.Main(args[1:])
	case "help", "-h", "-help", "--help":
		fmt.Println(usage)
		return 0
	}
	fmt.Fprintln(os.Stderr, usage)
	return misuse
}
