// Doctor says what gpumem can measure on this machine, and proves it on a leak.
// It exits with status 1, and the fix, unless checks here are exact. It is also go tool gpumem doctor.
package main

import (
	"os"

	"github.com/gpumem/gpumem/internal/doctor"
)

func main() { os.Exit(doctor.Main(os.Args[1:])) }
