// Package lastwords prints a message if the process dies, and nothing if it lives.
//
// No code of ours runs when C calls abort or exit, when another goroutine panics, or when the process is killed. So
// while there is a message, it lies in a file, and a shell waits on a pipe that only this process has open. When the
// process ends, however it does, the pipe closes and the shell prints the file. go test waits for that output.
package lastwords

import (
	"io"
	"os"
	"slices"
	"strings"
	"sync"
)

// Words is one speaker's message. Its zero value has none. It is safe for concurrent use.
type Words struct {
	Speaker string // of several that have the same, only the latest is printed

	text  string
	ended bool
}

// maxPrinted is how many speakers a death quotes: those who spoke last.
const maxPrinted = 10

var process struct {
	sync.Mutex
	words   []*Words // those that have a message, the latest last
	watcher *watcher // nil while there are none
}

// Set replaces the message, unless End has been called. A watcher that cannot be had makes it print at once.
func (w *Words) Set(text string) {
	process.Lock()
	defer process.Unlock()
	if w.ended {
		return
	}
	w.text = text + "\n"
	process.words = append(without(w), w)
	if err := update(); err != nil {
		_, _ = io.WriteString(os.Stderr, w.text) // there is nowhere else to say it
	}
}

// End withdraws the message. If the process is about to die after all, it is printed first.
func (w *Words) End(dying bool) {
	process.Lock()
	defer process.Unlock()
	text := w.text
	w.text, w.ended = "", true
	if text == "" {
		return
	}
	if dying {
		_, _ = io.WriteString(os.Stderr, text) // there is nowhere else to say it
	}
	process.words = without(w)
	_ = update() // the others' messages have been printed if there is no watcher
}

func without(w *Words) []*Words {
	return slices.DeleteFunc(process.words, func(other *Words) bool { return other == w })
}

// update gives the watcher the messages. It starts one for the first, and stops it after the last.
func update() (err error) {
	switch {
	case len(process.words) == 0:
		process.watcher.stop()
		process.watcher = nil
		return nil
	case process.watcher == nil:
		process.watcher, err = startWatcher()
		if err != nil {
			return err
		}
	}
	var speakers, texts []string
	for _, w := range slices.Backward(process.words) {
		if len(texts) < maxPrinted && !slices.Contains(speakers, w.Speaker) {
			speakers, texts = append(speakers, w.Speaker), append(texts, w.text)
		}
	}
	return process.watcher.write(strings.Join(texts, ""))
}
