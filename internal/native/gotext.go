package native

// GoText returns the bounds of the program's Go code.
func GoText() (start, end uintptr) { return goText() }
