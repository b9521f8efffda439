package survey

import (
	"encoding/base64"
	"encoding/json"
	"time"
)

// settings is what the command tells each supervisor.
type settings struct {
	Repeat int // the most runs of a suspect, or defaultRepeat
	Peaks  bool

	// TraceLate lists the packages whose code sets a variable that CUDA or gpumem reads when it starts.
	// Their trace starts with their first test, and not before init.
	TraceLate []string
	Unchecked []string // the folders of the packages that got no hooks

	// These are zero for a binary that was built with -c.
	Results     resultFolder
	Timeout     time.Duration // go test is told 0, or it would end the repeats too
	TurnedCgoOn bool
	Streams     bool // go test would give the test binary its own output, and so not wait for others that have it
}

const defaultRepeat = -1

// compiled is the settings of a binary that was built with -c. The linker sets it.
var compiled string

// encode gives one word that needs no quotes.
func (s settings) encode() string {
	text, _ := json.Marshal(s) // nothing in it can fail
	return base64.RawURLEncoding.EncodeToString(text)
}

func decodeSettings(word string) (s settings, err error) {
	text, err := base64.RawURLEncoding.DecodeString(word)
	if err == nil {
		err = json.Unmarshal(text, &s)
	}
	return s, err
}
