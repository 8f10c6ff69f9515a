package files

import (
	"errors"
	"io"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

// awkward favours the values that a narrowing or an overflow would make valid.
var awkward = rapid.OneOf(rapid.IntRange(0, 1), rapid.IntRange(-2, 9), rapid.Int(),
	rapid.SampledFrom([]int{1 << 23, 1 << 31, 1 << 32, 1<<32 + 1, -1 << 32, 1 << 61, math.MinInt, math.MaxInt, comm.Undefined}))

// expect demands one of the classes whose condition holds, or success if none does.
func expect(t require.TestingT, err error, faults map[errhandler.Class]bool) (valid bool) {
	var class errhandler.Class
	if errors.As(err, &class) {
		require.True(t, faults[class], "%v", err)
		return false
	}
	require.NoError(t, err)
	for class, due := range faults {
		require.False(t, due, "it should have been %q", class)
	}
	return true
}

type drawnCall struct{ Which, Peer, Tag, Op, SendStart, SendLen, RecvStart, RecvLen int }

var drawnCalls = rapid.Custom(func(t *rapid.T) drawnCall {
	small := rapid.IntRange(0, 4)
	return drawnCall{rapid.IntRange(0, 6).Draw(t, ""), awkward.Draw(t, ""), awkward.Draw(t, ""), awkward.Draw(t, ""),
		2 * small.Draw(t, ""), small.Draw(t, ""), 2 * small.Draw(t, ""), small.Draw(t, "")}
})

func (d drawnCall) try(t *testing.T, c *comm.Comm) {
	memory := harness.Sequence(16, func(i int) int32 { return int32(i + 1) })
	send, recv := memory[d.SendStart:][:d.SendLen], memory[d.RecvStart:][:d.RecvLen]
	badPeer, badTag := d.Peer < 0 || d.Peer >= c.Size(), d.Tag < 0 || d.Tag > c.MaxTag()
	overlap := d.SendLen > 0 && d.RecvLen > 0 && d.SendStart < d.RecvStart+d.RecvLen && d.RecvStart < d.SendStart+d.SendLen
	partly := overlap && (d.SendStart != d.RecvStart || d.SendLen != d.RecvLen)
	type faults = map[errhandler.Class]bool
	other := 1 - c.Rank()
	switch d.Which {
	case 0:
		if !badPeer {
			d.Peer = other
		}
		expect(t, harness.Second(comm.Sendrecv(c, send, d.Peer, d.Tag, recv, d.Peer, d.Tag)),
			faults{errhandler.ErrRank: badPeer, errhandler.ErrTag: badTag, errhandler.ErrBuffer: overlap, errhandler.ErrTruncate: d.SendLen > d.RecvLen})
	case 1:
		expect(t, harness.Third(comm.Iprobe[int32](c, d.Peer, d.Tag)), faults{errhandler.ErrRank: badPeer, errhandler.ErrTag: badTag})
	case 2:
		expect(t, comm.Bcast(c, recv, d.Peer), faults{errhandler.ErrRoot: badPeer})
	case 3:
		expect(t, comm.Allreduce(c, send, recv, comm.Op(d.Op)),
			faults{errhandler.ErrOp: d.Op < int(comm.Sum) || d.Op > int(comm.BitXor), errhandler.ErrCount: d.SendLen != d.RecvLen, errhandler.ErrBuffer: partly})
	case 4:
		expect(t, comm.Alltoall(c, send, recv), faults{errhandler.ErrCount: d.SendLen != d.RecvLen || d.SendLen%2 != 0, errhandler.ErrBuffer: partly})
	case 5:
		counts := []int{d.Peer, d.Peer}
		expect(t, comm.Allgatherv(c, make([]int32, d.SendLen), recv, counts), faults{errhandler.ErrCount: d.Peer != d.SendLen || 2*d.SendLen != d.RecvLen})
	case 6:
		made, err := c.Split(d.Peer, d.Tag)
		badColor := d.Peer != comm.Undefined && (d.Peer < 0 || d.Peer > math.MaxInt32)
		if expect(t, err, faults{errhandler.ErrArg: badColor || d.Tag != int(int32(d.Tag))}) && made != nil {
			require.NoError(t, made.Free())
		}
	}
	for i, cell := range memory {
		require.True(t, cell == int32(i+1) || i >= d.RecvStart && i < d.RecvStart+d.RecvLen, "%+v wrote outside recv", d)
	}
}

// Both ranks draw the same calls, from the same seeds.
func TestAnyArgumentsOfACall(t *testing.T) {
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		for seed := range 3000 {
			drawnCalls.Example(seed).try(t, world)
		}
	})
}

// Marks: race.
func TestWindowAgainstAModel(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		// Each rank alone works on the other's memory.
		w, _ := harness.AllocateWindow[int32](world, 5+world.Rank())
		other := 1 - world.Rank()
		model, locked := make([]int32, 5+other), false
		rapid.Check(t, func(t *rapid.T) {
			for range 10 {
				buf, offset := rapid.SliceOfN(rapid.Int32Range(-99, 99), 0, 4).Draw(t, "buf"), awkward.Draw(t, "offset")
				faults := map[errhandler.Class]bool{errhandler.ErrRMASync: !locked, errhandler.ErrRMARange: offset < 0 || offset > len(model)-len(buf)}
				switch rapid.IntRange(0, 4).Draw(t, "call") {
				case 0:
					locked = expect(t, w.Lock(win.LockExclusive, other), map[errhandler.Class]bool{errhandler.ErrRMASync: locked}) || locked
				case 1:
					if expect(t, win.Put(w, buf, other, offset), faults) {
						copy(model[offset:], buf)
					}
				case 2:
					if expect(t, win.Accumulate(w, buf, other, offset, comm.Sum), faults) {
						for i, addend := range buf {
							model[offset+i] += addend
						}
					}
				case 3:
					if expect(t, win.Get(w, buf, other, offset), faults) {
						require.NoError(t, w.Flush(other))
						require.True(t, slices.Equal(model[offset:][:len(buf)], buf))
					}
				case 4:
					expect(t, w.Unlock(other), map[errhandler.Class]bool{errhandler.ErrRMASync: !locked})
					locked = false
				}
				expect(t, w.FlushAll(), map[errhandler.Class]bool{errhandler.ErrRMASync: !locked})
			}
		})
		if locked {
			require.NoError(t, w.Unlock(other))
		}
		require.NoError(t, w.Free())
	})
}

func TestFileAgainstAModel(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 1, func(t *testing.T, _ *comm.Comm) {
		f := harness.CreateFile(t, mpi.Self())
		rapid.Check(t, func(t *rapid.T) {
			// The view is rows 1 and 2, columns 1 to 3, of a 4 by 5 array after 3 bytes.
			position, room, block := func(i int) int { return i }, math.MaxInt, file.Block{}
			if rapid.Bool().Draw(t, "view") {
				position, room = func(i int) int { return 3 + (1+i/3)*5 + 1 + i%3 }, 6
				block = file.Block{Shape: []int{4, 5}, Start: []int{1, 1}, Count: []int{2, 3}}
			}
			model := make([]byte, rapid.IntRange(0, 24).Draw(t, "size"))
			require.NoError(t, errors.Join(f.Truncate(0), f.Truncate(int64(len(model))), file.SetView[byte](f, int64(3*len(block.Shape)/2), block)))
			for range 6 {
				buf, offset := rapid.SliceOfN(rapid.Byte(), 0, 5).Draw(t, "buf"), awkward.Draw(t, "offset")
				collective := harness.Truth[int](rapid.Bool().Draw(t, "collective"))
				faults := map[errhandler.Class]bool{errhandler.ErrArg: offset < 0 || offset > math.MaxInt-len(buf)}
				if offset < 100 && rapid.Bool().Draw(t, "write") {
					faults[errhandler.ErrCount] = len(buf) > 0 && offset+len(buf) > room
					write := []func(*file.File, []byte, int64) (int, error){file.WriteAt[byte], file.WriteAtAll[byte]}[collective]
					for i, done := 0, expect(t, harness.Second(write(f, buf, int64(offset))), faults); done && i < len(buf); i++ {
						model = append(model, make([]byte, max(position(offset+i)+1-len(model), 0))...)
						model[position(offset+i)] = buf[i]
					}
					continue
				}
				n, err := []func(*file.File, []byte, int64) (int, error){file.ReadAt[byte], file.ReadAtAll[byte]}[collective](f, buf, int64(offset))
				if short := errors.Is(err, io.EOF); short || expect(t, err, faults) {
					want := []byte{}
					for i := offset; len(want) < len(buf) && i < room && position(i) < len(model); i++ {
						want = append(want, model[position(i)])
					}
					assert.True(t, slices.Equal(want, buf[:n]) && short == (n < len(buf)), "got %v, want %v", buf[:n], want)
				}
			}
		})
		require.NoError(t, f.Close())
	})
}
