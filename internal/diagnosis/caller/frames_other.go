//go:build !amd64 && !arm64

package caller

import (
	"fmt"
	"runtime"
)

// ownFrames are Callers, Read and its caller.
const ownFrames = 3

// Read stores the site from which its caller was called.
func Read(s *Site) {
	runtime.Callers(ownFrames, s[:])
}

// ReadDeep is Read for a caller that is deep inside a public call.
func ReadDeep(d *Deep) { runtime.Callers(ownFrames, d[:]) }

// Goroutine returns a number that no other live goroutine has.
func Goroutine() (id uintptr) {
	var header [32]byte
	_, _ = fmt.Sscanf(string(header[:runtime.Stack(header[:], false)]), "goroutine %d", &id)
	return id
}
