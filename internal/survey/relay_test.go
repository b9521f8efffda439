package survey

import (
	"strings"
	"testing"
)

func TestRelayHoldsBackOnlyTheLastWord(t *testing.T) {
	for writes, held := range map[string]string{
		"a\n|PASS\n":                   "PASS\n",
		"a\n\x16FAIL\n|coverage: 1%\n": "\x16FAIL\ncoverage: 1%\n",
		"PASS\n|more\n":                "",
		"--- PASS\n":                   "",
	} {
		var out strings.Builder
		r := &relay{to: &out}
		for text := range strings.SplitSeq(writes, "|") {
			_, err := r.Write([]byte(text))
			succeeds(t, err)
		}
		same(t, "what is held", string(r.held), held)
		same(t, "all of it", out.String()+held, strings.ReplaceAll(writes, "|", ""))
	}
}
