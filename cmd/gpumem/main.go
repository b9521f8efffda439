// Gpumem checks the GPU memory of every test in packages that do not mention it.
//
//	go tool gpumem test [-update] [go test flags] [packages]
//	go tool gpumem doctor
//
// Test runs go test with a leak check around each test, edits no file, and ends with a summary.
// With -update it records today's leaks as known, so that only new or grown ones fail.
// Doctor says what can be measured on this machine.
//
// The exit status is 0 if all is clean, 1 for findings or failed tests, 2 for misuse or a
// build that fails, 3 if nothing could be measured, and 130 after an interrupt.
package main

import (
	"fmt"
	"os"

	"github.com/gpumem/gpumem/internal/doctor"
)

const (
	clean = iota
	findings
	misuse
	nothingMeasured
	interrupted = 130
)

const usage = `usage: go tool gpumem test [-update] [go test flags] [packages]
       go tool gpumem doctor

test     runs go test with a GPU leak check around each test, and edits no file
-update  records today's leaks as known, so that only new or grown ones fail
doctor   says what can be measured on this machine

Exit status: 0 clean, 1 findings or failed tests, 2 misuse or a failed build, 3 nothing measured.`

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	switch append(args, "")[0] {
	case "test":
		status, err := test(args[1:])
		if err != nil {
			fmt.Fprintln(os.Stderr, "gpumem:", err)
		}
		return status
	case "doctor":
		return doctor.Main(args[1:])
	case "help", "-h", "-help", "--help":
		fmt.Println(usage)
		return clean
	}
	fmt.Fprintln(os.Stderr, usage)
	return misuse
}
