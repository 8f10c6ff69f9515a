//go:build full

package calls

import (
	"bytes"
	"context"
	"errors"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

// marked returns zeros with a mark at each end. Its untouched pages take no memory.
func marked(n int) []byte {
	buf := make([]byte, n)
	buf[0], buf[n-1] = 1, 2
	return buf
}

func assertMarked(t *testing.T, buf []byte) {
	t.Helper()
	assert.True(t, buf[0] == 1 && buf[len(buf)-1] == 2 && bytes.Count(buf, []byte{0}) == len(buf)-2)
}

// These tests are not parallel: a transfer moves only while both of its ranks have a core.
//
// Marks: alone, gigabytes.
func TestMessageOverFourGiB(t *testing.T) {
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		const length = 1<<32 + 5
		if world.Rank() == 0 {
			require.NoError(t, comm.Send(world, marked(length), 1, 0))
			return
		}
		buf := make([]byte, length)
		assert.Equal(t, length, harness.Get(comm.Recv(world, buf, 0, 0)).Count)
		assertMarked(t, buf)
	})
}

// Marks: alone, gigabytes.
func TestBuffersOverTwoGiB(t *testing.T) {
	const length = 1<<31 + 5
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		// Rank 0 has the marks, and rank 1 gets them in three ways.
		buf, second := marked(length), world.Rank() == 1
		check := func() {
			assertMarked(t, buf)
			if second {
				buf[0], buf[length-1] = 0, 0
			}
		}
		check()
		require.NoError(t, comm.Bcast(world, buf, 0))
		check()

		f := harness.CreateFile(t, world)
		harness.Get(file.WriteAtAll(f, buf[:length*(1-world.Rank())], 0))
		require.NoError(t, world.Barrier())
		harness.Get(file.ReadAtAll(f, buf[:length*world.Rank()], 0))
		require.NoError(t, errors.Join(f.Truncate(0), f.Close()))
		check()
		if second {
			buf = nil
			debug.FreeOSMemory()
		}

		w, memory := harness.AllocateWindow[byte](world, length*world.Rank())
		require.NoError(t, errors.Join(w.Fence(), win.Put(w, buf, 1, 0), w.Fence()))
		if second {
			assertMarked(t, memory)
		}
		require.NoError(t, w.Free())
	})
}

// The transfer outlasts a proof, and nobody waits for its send meanwhile.
var transferBesideFree = harness.DefineRun(func(ctx context.Context, world *comm.Comm) error {
	w, buf := harness.FatalWindow(world), make([]byte, 3<<30)
	if world.Rank() == 0 {
		request := harness.Get(comm.Isend(world, buf, 1, 0))
		return errors.Join(w.Free(), harness.Second(request.Wait(ctx)))
	}
	return errors.Join(harness.Second(comm.Recv(world, buf, 0, 0)), w.Free())
})

// Marks: alone, gigabytes.
func TestTransferOfThreeGiBIsNoHang(t *testing.T) {
	harness.Launch(t, 2, transferBesideFree).Succeeds()
}
