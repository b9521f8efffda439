package survey

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// makeFolder makes a temporary one in parent, or with "" in the usual place.
func makeFolder(parent string) (string, error) {
	dir, err := os.MkdirTemp(parent, "gpumem")
	if err != nil {
		return "", fmt.Errorf("%w; set TMPDIR to a folder that can be written", err)
	}
	return filepath.Abs(dir)
}

// resultFolder has a file of results for each package.
type resultFolder string

func (f resultFolder) put(results []result) error {
	file, err := os.CreateTemp(string(f), "*.json")
	if err == nil {
		err = errors.Join(json.NewEncoder(file).Encode(results), file.Close())
	}
	if err != nil {
		return fmt.Errorf("the summary will lack this package: %w; make the temporary folder writable", err)
	}
	return nil
}

func (f resultFolder) all() (all []result, err error) {
	files, err := os.ReadDir(string(f))
	for _, file := range files {
		if filepath.Ext(file.Name()) != ".json" {
			continue
		}
		var results []result
		text, readErr := os.ReadFile(filepath.Join(string(f), file.Name()))
		err = errors.Join(err, readErr, json.Unmarshal(text, &results))
		all = append(all, results...)
	}
	return all, err
}
