package cuda

import (
	"cmp"
	"errors"
	"fmt"
)

// Error is a failed call of the driver or of CUPTI.
type Error struct {
	Function string
	Code     int
	Text     string
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %s (error %d)", e.Function, e.Text, e.Code) }

// Code returns the number of the Error within err, or 0 if there is none.
func Code(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return 0
}

// nameOf returns the name that one of the library's functions gives to a result.
func (l *Library) nameOf(namer string, code int) string {
	_, out, _ := l.Invoke(namer, uintptr(code), Out)
	return cmp.Or(GoString(out[0]), "an unknown error")
}
