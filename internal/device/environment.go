package device

import (
	"fmt"
	"os"
	"strings"
)

// settings is what the environment asks for.
type settings struct {
	sim    bool
	strict bool   // whatever would skip fails
	cupti  string // a path, "off", or "" to search
}

const off = "off"

func readEnvironment() (s settings, err error) {
	switch value := os.Getenv("GPUMEM_DEVICE"); strings.ToLower(strings.TrimSpace(value)) {
	case "":
	case "gpu":
		s.strict = true
	case "sim":
		s.sim = true
	default:
		return s, fmt.Errorf("GPUMEM_DEVICE=%q is unknown; set it to gpu or sim, or leave it unset", value)
	}
	switch value := os.Getenv("GPUMEM_CUPTI"); strings.ToLower(strings.TrimSpace(value)) {
	case "":
	case off:
		s.cupti = off
	default:
		s.cupti = value
	}
	return s, nil
}

// strict reports whether what cannot be measured must fail instead of skip.
func strict() bool {
	s, _ := readEnvironment()
	return s.strict
}

func badCUPTI(path string, cause error) error {
	return fmt.Errorf("GPUMEM_CUPTI=%q is of no use: %w; set it to the path of a libcupti or to off, or leave it unset", path, cause)
}
