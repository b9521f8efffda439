package stack

import (
	"cmp"
	"slices"

	"github.com/gpumem/gpumem/internal/goruntime"
)

// UsersLine returns the innermost of the user's lines. It prefers Go to
// native code, and in Go a line that does more than call C, as a binding does.
func (s *Site) UsersLine() (f Frame, ok bool) {
	users := slices.DeleteFunc(slices.Clone(s.Shown()), func(f Frame) bool { return !f.IsUsers() })
	if len(users) == 0 {
		return Frame{}, false
	}
	binding, _ := goruntime.CallerOfC(s.calls)
	for _, f := range users {
		isBinding := f.File == binding.File && f.Line == binding.Line
		if f.Library == "" && !isBinding {
			return f, true
		}
	}
	return users[0], true
}

// UsersFunction names the function of UsersLine in a way that survives edits and build flags. Baselines store it.
func (s *Site) UsersFunction() string {
	if s.worker != nil {
		return s.worker.UsersFunction()
	}
	f, ok := s.UsersLine()
	if !ok || f.Library != "" { // the names of native code come and go with its symbols
		return cmp.Or(s.Caller(), "native code")
	}
	return goruntime.StableName(withoutTypeArguments(f.Function))
}

// TestFunction returns the full name of the function that package testing called, or "".
func (s *Site) TestFunction() string {
	frames := s.goFrames()
	if s.Root != goruntime.TestRoot || len(frames) == 0 {
		return ""
	}
	return frames[len(frames)-1].Function
}
