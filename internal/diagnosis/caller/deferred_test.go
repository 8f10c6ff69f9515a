//go:build amd64 || arm64

package caller

import (
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
)

var deferrer string

//go:noinline
func finalize() error {
	var stack Deep
	ReadDeep(&stack)
	deferrer = path.Ext(Deferrer(&stack))
	return nil
}

//go:noinline
func cleanUp() { _ = finalize() }

func itself() { defer finalize() } //nolint:errcheck // As users write it.

func literal() { defer func() { _ = finalize() }() }

func helper() { defer func() { cleanUp() }() }

// A loop keeps the compiler from putting the deferred call in line.
func loop() {
	for range 1 {
		defer cleanUp()
	}
}

func TestDeferrer(t *testing.T) {
	for want, call := range map[string]func(){".itself": itself, ".literal": literal, ".helper": helper, ".loop": loop, "": cleanUp} {
		call()
		assert.Equal(t, want, deferrer)
	}
}
