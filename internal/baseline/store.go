package baseline

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// Name is the file's path within its package.
const Name = "testdata/gpumem.baseline"

const maxSize = 64 << 20

// Store is the file of one package. Its methods are safe from any goroutine.
type Store struct {
	Dir string // the package's, as a rule: see StoreFor

	mu         sync.Mutex
	cached     File
	cachedFrom fs.FileInfo // the file as it was then; nil if nothing is cached
}

// StoreFor returns the file of a package, whose first check ran in workDir.
//
// An earlier release kept the file there, which is another folder if TestMain or a test changed to one.
// Such a file stays in use if the package has none of its own, and it has a record of one of the package's tests.
func StoreFor(packageDir, workDir string) *Store {
	own, other := &Store{Dir: packageDir}, &Store{Dir: workDir}
	if _, err := os.Stat(own.path()); err == nil || workDir == packageDir {
		return own
	}
	records, _ := other.Read() // one that is damaged is not known to be the package's
	declared := declaredTests(packageDir)
	for check := range records {
		if top, _, _ := strings.Cut(check.Test, "/"); declared[top] {
			return other
		}
	}
	return own
}

func (s *Store) path() string { return filepath.Join(s.Dir, Name) }

// Read returns the records, which the caller must not change. A missing file has none.
func (s *Store) Read() (File, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, err := os.Stat(s.path())
	if err == nil && s.cachedFrom != nil && isUnchanged(s.cachedFrom, now) {
		return s.cached, nil
	}
	f, err := read(s.path())
	if err == nil {
		s.cached = f
		s.cachedFrom = now
	}
	return f, err
}

func isUnchanged(was, is fs.FileInfo) bool {
	return os.SameFile(was, is) && was.Size() == is.Size() && was.ModTime().Equal(is.ModTime())
}

func read(path string) (File, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return File{}, nil
	case err == nil && (!info.Mode().IsRegular() || info.Size() > maxSize):
		return nil, fmt.Errorf("%s is not a plain file of at most 64 MiB; "+
			"delete it, and record again with GPUMEM_UPDATE=1", path)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%w; make the baseline readable", err)
	}
	f, err := Parse(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s:%w", path, err)
	}
	return f, nil
}

// Change edits the records as one step, also between processes. A file that cannot be read is left as it is.
func (s *Store) Change(edit func(File)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cachedFrom = nil
	unlock := lock(s.Dir)
	defer unlock()
	removeDrafts(filepath.Dir(s.path()))
	f, err := read(s.path())
	if err != nil {
		return err
	}
	before := f.Format()
	edit(f)
	after := f.Format()
	if bytes.Equal(before, after) {
		return nil
	}
	if err := replace(s.path(), after); err != nil {
		return fmt.Errorf("the baseline was not written: %w; make its folder writable", err)
	}
	return nil
}

const draftPrefix = ".gpumem" // os.CreateTemp adds digits

// removeDrafts needs the lock. It removes what an update left that was killed in replace.
func removeDrafts(dir string) {
	files, _ := os.ReadDir(dir) // then there are none
	for _, file := range files {
		digits, hasPrefix := strings.CutPrefix(file.Name(), draftPrefix)
		if hasPrefix && digits != "" && strings.Trim(digits, "0123456789") == "" {
			_ = os.Remove(filepath.Join(dir, file.Name())) // the next update tries again
		}
	}
}

// replace writes a file beside the old one and renames it, so that no reader sees half of it.
func replace(path string, text []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), draftPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name()) //nolint:errcheck // it is gone already if all went well
	_, err = file.Write(text)
	err = errors.Join(err, file.Chmod(0o644), file.Sync(), file.Close())
	if err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
