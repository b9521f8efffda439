package reclaim

import (
	"fmt"

	"github.com/gpumem/gpumem/internal/doubt"
)

// Guard runs a function of the user's, and turns its panic into an error.
func Guard(what string, f func()) (err error) {
	defer func() {
		r := recover()
		if raised, ok := r.(doubt.Raised); ok {
			err = raised
		} else if r != nil {
			err = fmt.Errorf("%s panicked: %v", what, r)
		}
	}()
	f()
	return nil
}
