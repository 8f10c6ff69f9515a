package calls

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

const checkedReads = "a message that is not known to fit is copied twice"

// refusedRead is what Open MPI 4 prints when it has to copy a message twice after all.
const refusedRead = `Read -1, expected`

// receiveSideBySide has many receives pending whose buffers touch each other, and which are empty, short and long.
func receiveSideBySide(c *comm.Comm) error {
	previous, next := harness.Neighbours(c)
	sizes := slices.Repeat([]int{4097, 0, 5000, 1025, 0, 2047, 2048, 70000, 1}, 20)
	var want []byte
	for i, size := range sizes {
		want = append(want, bytes.Repeat([]byte{byte(i + 1)}, size)...)
	}
	got := make([]byte, len(want))
	var requests []*comm.Request
	for _, receives := range []bool{true, false} {
		first := 0
		for tag, size := range sizes {
			if receives {
				requests = append(requests, harness.Get(comm.Irecv(c, got[first:][:size], previous, tag)))
			} else {
				requests = append(requests, harness.Get(comm.Isend(c, want[first:][:size], next, tag)))
			}
			first += size
		}
		harness.Must(c.Barrier())
	}
	harness.Must(comm.WaitAll(context.Background(), requests...))
	if !bytes.Equal(want, got) {
		return errors.New("messages side by side have not arrived whole")
	}
	return nil
}

// collectWithEmptyBlocks gives the library empty blocks that have the address of long ones, and makes it receive into memory of its own.
func collectWithEmptyBlocks(c *comm.Comm) error {
	counts := harness.Sequence(c.Size(), func(rank int) int { return (rank + c.Rank()) % 2 * 100_000 })
	var out, want []int
	for rank, count := range counts {
		out, want = append(out, slices.Repeat([]int{c.Rank()}, count)...), append(want, slices.Repeat([]int{rank}, count)...)
	}
	in, sums := make([]int, len(want)), slices.Repeat([]int{1}, 300_001)
	harness.Must(comm.Alltoallv(c, out, counts, in, counts))
	harness.Must(comm.Allreduce(c, sums, sums, comm.Sum))
	harness.Must(harness.Second(harness.Get(comm.Iallreduce(c, sums, sums, comm.Sum)).Wait(context.Background())))
	if !slices.Equal(want, in) || slices.Min(sums) != c.Size()*c.Size() || slices.Max(sums) != c.Size()*c.Size() {
		return errors.New("a collective has a wrong result")
	}
	return nil
}

// getWhereAMessageWas has a window read more than the latest receive at that address had room for.
func getWhereAMessageWas(c *comm.Comm) error {
	if c.Size() == 1 {
		return nil // Open MPI 4 has no such window.
	}
	previous, next := harness.Neighbours(c)
	mine, buf := bytes.Repeat([]byte{7}, 1<<17), make([]byte, 1<<17)
	w := harness.Get(win.Create(c, mine))
	harness.Get(comm.Sendrecv(c, mine[:1<<13], next, 0, buf[:1<<13], previous, 0))
	harness.Must(errors.Join(w.Fence(), win.Get(w, buf, next, 0), w.Fence(), w.Free()))
	if !bytes.Equal(mine, buf) {
		return errors.New("a window's data has not arrived whole")
	}
	return nil
}

// receiveInOtherWays has the library match a message before it knows the buffer, and use one request several times.
func receiveInOtherWays(c *comm.Comm) error {
	previous, next := harness.Neighbours(c)
	want, got := bytes.Repeat([]byte{9}, 1<<17), make([]byte, 1<<17)
	sending := harness.Get(comm.IsendValue(c, want, next, 0))
	value, _, err := comm.RecvValue[[]byte](context.Background(), c, previous, 0)
	harness.Must(errors.Join(err, harness.Second(sending.Wait(context.Background()))))
	batch := harness.Get(comm.NewBatch(harness.Get(comm.RecvInit(c, got, previous, 1)), harness.Get(comm.SendInit(c, want, next, 1))))
	harness.Must(batch.Run(context.Background()))
	harness.Get(comm.Sendrecv(c, make([]byte, 1500), next, 2, got[:1500], previous, 2))
	harness.Must(errors.Join(batch.Run(context.Background()), batch.Free()))
	if !bytes.Equal(want, value) || !bytes.Equal(want, got) {
		return errors.New("a value or a persistent message has not arrived whole")
	}
	return nil
}

var movesLongMessages = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	fmt.Println("reads are checked:", harness.HasQuirk(checkedReads))
	return errors.Join(receiveSideBySide(world), receiveInOtherWays(world), collectWithEmptyBlocks(world), getWhereAMessageWas(world))
})

func TestCorrectJobsKeepSingleCopy(t *testing.T) {
	t.Parallel()
	for _, ranks := range []int{1, 3, 6} {
		checked := fmt.Sprint("reads are checked: ", harness.IsOpenMPI() && ranks > 1)
		harness.Launch(t, ranks, harness.Uncured(movesLongMessages)).Succeeds().Times(ranks, checked).Times(0, refusedRead)
	}
}

// truncatesWhereALongMessageWas receives at one address into ever less room, so that what was known of it no longer holds.
var truncatesWhereALongMessageWas = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	const length = 1 << 17
	previous, next := harness.Neighbours(world)
	long, buf := bytes.Repeat([]byte{0xff}, length), make([]byte, length)
	for _, c := range []*comm.Comm{world, mpi.Self()} {
		harness.Must(c.SetErrhandler(errhandler.Return))
		for _, room := range []int{length - 1, 4096, 2048, 2047, 1025, 0} {
			harness.Get(comm.Sendrecv(c, long, next%c.Size(), 0, buf, previous%c.Size(), 0))
			clear(buf)
			_, err := comm.Sendrecv(c, long, next%c.Size(), 0, buf[:room], previous%c.Size(), 0)
			if !errors.Is(err, errhandler.ErrTruncate) || slices.Max(buf[room:]) != 0 {
				return fmt.Errorf("with room for %d bytes, the byte %#x lies behind them, and the error is %w", room, slices.Max(buf[room:]), err)
			}
		}
	}
	fmt.Println("reads are checked:", harness.HasQuirk(checkedReads))
	return nil
})

// Where the check cannot see every read, Init turns single copy off, and needs no warning.
func TestTruncationWithAndWithoutCheckedReads(t *testing.T) {
	if !harness.IsOpenMPI() {
		t.Skip("this library lacks Open MPI's parameters")
	}
	t.Parallel()
	p := truncatesWhereALongMessageWas
	harness.Launch(t, 2, harness.Uncured(p)).Succeeds().Times(2, "reads are checked: true")
	harness.Launch(t, 2, harness.Uncured(p, "OMPI_MCA_btl=self,tcp,vader", "OMPI_MCA_btl_tcp_if_include=lo")).Succeeds().Times(2, "reads are checked: true")
	for _, settings := range [][]string{
		{withSingleCopy[1]},
		{"OMPI_MCA_btl_vader_eager_limit=1024"},
		{"OMPI_MCA_smsc=^cma", "OMPI_MCA_btl_vader_single_copy_mechanism=emulated"},
		transports()["TCP"],
	} {
		harness.Launch(t, 2, harness.Uncured(p, settings...)).Succeeds().Times(2, "reads are checked: false")
	}
	harness.Launch(t, 1, harness.Uncured(p).With(":", "-n", "1").With(harness.Uncured(p, withSingleCopy[1])...)).Exits(0).Times(2, "reads are checked: false").Times(0, "max_rdma")
}
