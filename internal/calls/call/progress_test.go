package call

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/internal/calls/native"
)

func TestPiecesFollowTheLimit(t *testing.T) {
	defer pieceBytes.Store(0)
	assert.Equal(t, native.MaxTransfer, PieceBytes(), "without a watchdog")
	for limit, bytes := range map[time.Duration]int{time.Millisecond: 256 << 10, 2 * time.Second: 512 << 10, time.Minute: 16 << 20, 1 << 62: native.MaxTransfer} {
		ExpectProgressWithin(limit)
		assert.Equal(t, bytes, PieceBytes(), limit)
	}
}

func TestFlush(t *testing.T) {
	var written Unsynced
	written.Add(50, 60, 10)
	written.Add(10, 30, 5)
	assert.Equal(t, Unsynced{start: 10, end: 60, written: 15}, written)

	plain, err := os.Create(t.TempDir() + "/data")
	require.NoError(t, err)
	Progressed()
	assert.NoError(t, written.Flush(plain))
	assert.True(t, Progressed())
	require.NoError(t, plain.Close())
	assert.Error(t, written.Flush(plain))

	device, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	require.NoError(t, err)
	assert.NoError(t, written.Flush(device), "a device is left to the sync")
	assert.False(t, Progressed())
	require.NoError(t, device.Close())
}
