package cuda

// CUPTI is a loaded libcupti.
type CUPTI struct{ *Library }

// Call calls a CUPTI function and returns the word that it wrote to Out, if any.
func (c CUPTI) Call(name string, args ...uintptr) (uintptr, error) {
	result, out, ok := c.Invoke(name, args...)
	switch {
	case !ok:
		return 0, &Error{Function: name, Code: NotSupported, Text: "this libcupti lacks the function"}
	case result != 0:
		return 0, &Error{Function: name, Code: result, Text: c.nameOf("cuptiGetResultString", result)}
	}
	return out[0], nil
}
