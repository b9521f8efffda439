package env

import (
	"errors"
	"flag"
	"os"
	"strings"
)

// Touch makes the Variables part of the key under which go test caches the running test's result.
func Touch() {
	for _, name := range Variables {
		os.Getenv(name)
	}
}

// TouchAfterTests is Touch for TestMain. Package testing records what is read only
// while m.Run runs, so this adds to its record, which go test reads once the binary exits.
func TouchAfterTests() error {
	record := flag.Lookup("test.testlogfile")
	if record == nil || record.Value.String() == "" {
		return nil
	}
	file, err := os.OpenFile(record.Value.String(), os.O_WRONLY|os.O_APPEND, 0)
	if errors.Is(err, os.ErrNotExist) {
		return nil // no test ran, and without a record nothing is cached
	} else if err != nil {
		return err
	}
	_, err = file.WriteString("getenv " + strings.Join(Variables, "\ngetenv ") + "\n")
	return errors.Join(err, file.Close())
}
