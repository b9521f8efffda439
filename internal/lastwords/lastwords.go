// Package lastwords prints a message if the process dies, and nothing if it lives.
//
// No code of ours runs when C calls abort or exit, when another goroutine panics, or when the process is killed. So
// while there is a message, it lies in a file, and a shell waits on a pipe that only this process has open. When the
// process ends, however it does, the pipe closes and the shell prints the file. go test waits for that output.
package lastwords

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
)

// Words is one speaker's message. Its zero value has none. It is safe for concurrent use.
type Words struct {
	Speaker string // of several that have the same, only the latest is printed

	message Message
	ended   bool
}

// maxPrinted is how many speakers a death quotes: those who spoke last.
const maxPrinted = 10

var process struct {
	sync.Mutex
	words   []*Words // those that have a message, the latest last
	watcher *watcher // nil while there are none
}

// Message is the same news in two wordings. Neither may have an empty line.
type Message struct {
	AfterDeath string
	InAdvance  string // for when nothing can wait to see whether the process dies
}

// Set replaces the message, unless End has been called. If there can be no watcher, it is printed in advance.
func (w *Words) Set(m Message) {
	process.Lock()
	defer process.Unlock()
	if w.ended {
		return
	}
	w.message = m
	process.words = append(without(w), w)
	if err := update(); err != nil {
		w.printInAdvance()
	}
}

// End withdraws the message. If the process may yet die of its cause, it is printed in advance.
func (w *Words) End(mayYetDie bool) {
	process.Lock()
	defer process.Unlock()
	hadMessage := !w.ended && w.message != Message{}
	w.ended = true
	if !hadMessage {
		return
	}
	if mayYetDie {
		w.printInAdvance()
	}
	process.words = without(w)
	_ = update() // without a watcher, the others' messages have been printed
}

func (w *Words) printInAdvance() { fmt.Fprintln(os.Stderr, w.message.InAdvance) }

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
			speakers, texts = append(speakers, w.Speaker), append(texts, w.message.AfterDeath+"\n")
		}
	}
	return process.watcher.write(strings.Join(texts, ""))
}
