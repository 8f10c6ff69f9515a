//go:build amd64 || arm64

package caller

// Read stores the site from which its caller was called. That caller must not be inlined.
//
//go:noescape
func Read(s *Site)

// largestFrame tells the next frame of a goroutine from one on another stack.
const largestFrame = 256 << 10 //nolint:unused // The assembly uses it.

// ReadDeep is Read for a caller that is deep inside a public call.
//
//go:noescape
func ReadDeep(d *Deep)

// Goroutine returns a number that no other live goroutine has.
func Goroutine() uintptr
