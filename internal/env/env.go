// Package env reads gpumem's environment variables.
//
// Case and surrounding space do not matter, except in a path. A value that is not known is an error
// and never a default: a misspelt GPUMEM_DEVICE=gpu would otherwise let every check skip.
// A test can set or unset a variable for itself, but one that clears the whole environment changes nothing here.
package env

import (
	"fmt"
	"os"
	"strings"
)

// Variables are those that can change a verdict.
var Variables = []string{
	"GPUMEM_DEVICE", "GPUMEM_CUPTI", "GPUMEM_STACK", "GPUMEM_UPDATE", "CUDA_VISIBLE_DEVICES",
	"PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF", "PYTORCH_NO_CUDA_MEMORY_CACHING",
}

// Off is the CUPTI of Settings that asks for gauge mode.
const Off = "off"

// Settings is what the environment asks for.
type Settings struct {
	Simulated bool
	Strict    bool   // whatever would skip fails
	CUPTI     string // a path, Off, or "" to search
}

// Read returns the settings as they are now.
func Read() (s Settings, err error) {
	switch value := Get("GPUMEM_DEVICE"); normal(value) {
	case "":
	case "gpu":
		s.Strict = true
	case "sim":
		s.Simulated = true
	default:
		return s, fmt.Errorf("GPUMEM_DEVICE=%q is unknown; set it to gpu or sim, or leave it unset", value)
	}
	switch value := Get("GPUMEM_CUPTI"); normal(value) {
	case "":
	case Off:
		s.CUPTI = Off
	default:
		s.CUPTI = value // a path, whose case counts
	}
	if value := Get("GPUMEM_STACK"); normal(value) != "" && !FullStacks() {
		return s, fmt.Errorf("GPUMEM_STACK=%q is unknown; set it to full, or leave it unset", value)
	}
	if value := Get("GPUMEM_UPDATE"); normal(value) != "" && normal(value) != "0" && !Updating() {
		return s, fmt.Errorf("GPUMEM_UPDATE=%q is unknown; set it to 1, or leave it unset", value)
	}
	return s, nil
}

// Updating reports whether baselines are to be recorded instead of compared.
func Updating() bool { return normal(Get("GPUMEM_UPDATE")) == "1" }

// FullStacks reports whether reports are to show every frame.
func FullStacks() bool { return normal(Get("GPUMEM_STACK")) == "full" }

func normal(value string) string { return strings.ToLower(strings.TrimSpace(value)) }

// Strict reports whether what cannot be measured must fail instead of skip.
func Strict() bool {
	s, _ := Read() // opening the device reports a bad value
	return s.Strict
}

// Touch makes the Variables part of the key under which go test caches the running test's result.
func Touch() {
	for _, name := range Variables {
		os.Getenv(name) // package testing logs each variable that is read
	}
}
