//go:build full

package interop

import (
	"testing"

	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// Marks: logic.
func TestStalledInitSaysSo(t *testing.T) {
	t.Parallel()
	harness.Start(t, 1, harness.Hello.With(":", "-n", "1").With(neverMeets...)).Await("mpiguard: rank 0 .*Init is still waiting.*peers=off")
}
