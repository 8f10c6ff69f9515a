//go:build cgo

package launcher

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func BenchmarkSentinel(b *testing.B) {
	for b.Loop() {
		require.NoError(b, startSentinel(Current(), false))
		stopSentinel()
	}
}
