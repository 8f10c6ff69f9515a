package tests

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
	"github.com/mpiguard/mpiguard/win"
)

const checkedReads = "a message that is not known to fit is copied twice"

// refusedRead is what Open MPI 4 prints when it has to copy a message twice after all.
const refusedRead = `Read -1, expected`

// receiveSideBySide has many receives pending whose buffers touch each other, and which are empty, short and long.
func receiveSideBySide(c *comm.Comm) error {
	previous, next := neighbours(c)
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
				requests = append(requests, get(comm.Irecv(c, got[first:][:size], previous, tag)))
			} else {
				requests = append(requests, get(comm.Isend(c, want[first:][:size], next, tag)))
			}
			first += size
		}
		must(c.Barrier())
	}
	must(comm.WaitAll(background, requests...))
	if !bytes.Equal(want, got) {
		return errors.New("messages side by side have not arrived whole")
	}
	return nil
}

// collectWithEmptyBlocks gives the library empty blocks that have the address of long ones, and makes it receive into memory of its own.
func collectWithEmptyBlocks(c *comm.Comm) error {
	counts := sequence(c.Size(), func(rank int) int { return (rank + c.Rank()) % 2 * 100_000 })
	var out, want []int
	for rank, count := range counts {
		out, want = append(out, slices.Repeat([]int{c.Rank()}, count)...), append(want, slices.Repeat([]int{rank}, count)...)
	}
	in, sums := make([]int, len(want)), slices.Repeat([]int{1}, 300_001)
	must(comm.Alltoallv(c, out, counts, in, counts))
	must(comm.Allreduce(c, sums, sums, comm.Sum))
	must(second(get(comm.Iallreduce(c, sums, sums, comm.Sum)).Wait(background)))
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
	previous, next := neighbours(c)
	mine, buf := bytes.Repeat([]byte{7}, 1<<17), make([]byte, 1<<17)
	w := get(win.Create(c, mine))
	get(comm.Sendrecv(c, mine[:1<<13], next, 0, buf[:1<<13], previous, 0))
	must(errors.Join(w.Fence(), win.Get(w, buf, next, 0), w.Fence(), w.Free()))
	if !bytes.Equal(mine, buf) {
		return errors.New("a window's data has not arrived whole")
	}
	return nil
}

// receiveInOtherWays has the library match a message before it knows the buffer, and use one request several times.
func receiveInOtherWays(c *comm.Comm) error {
	previous, next := neighbours(c)
	want, got := bytes.Repeat([]byte{9}, 1<<17), make([]byte, 1<<17)
	sending := get(comm.IsendValue(c, want, next, 0))
	value, _, err := comm.RecvValue[[]byte](background, c, previous, 0)
	must(errors.Join(err, second(sending.Wait(background))))
	batch := get(comm.NewBatch(get(comm.RecvInit(c, got, previous, 1)), get(comm.SendInit(c, want, next, 1))))
	must(batch.Run(background))
	get(comm.Sendrecv(c, make([]byte, 1500), next, 2, got[:1500], previous, 2))
	must(errors.Join(batch.Run(background), batch.Free()))
	if !bytes.Equal(want, value) || !bytes.Equal(want, got) {
		return errors.New("a value or a persistent message has not arrived whole")
	}
	return nil
}

var movesLongMessages = defineRun(func(_ context.Context, world *comm.Comm) error {
	fmt.Println("reads are checked:", hasQuirk(checkedReads))
	return errors.Join(receiveSideBySide(world), receiveInOtherWays(world), collectWithEmptyBlocks(world), getWhereAMessageWas(world))
})

func TestCorrectJobsKeepSingleCopy(t *testing.T) {
	t.Parallel()
	for _, ranks := range []int{1, 3, 6} {
		checked := fmt.Sprint("reads are checked: ", isOpenMPI() && ranks > 1)
		launch(t, ranks, uncured(movesLongMessages)).succeeds().times(ranks, checked).times(0, refusedRead)
	}
}

// truncatesWhereALongMessageWas receives at one address into ever less room, so that what was known of it no longer holds.
var truncatesWhereALongMessageWas = defineRun(func(_ context.Context, world *comm.Comm) error {
	const length = 1 << 17
	previous, next := neighbours(world)
	long, buf := bytes.Repeat([]byte{0xff}, length), make([]byte, length)
	for _, c := range []*comm.Comm{world, mpi.Self()} {
		must(c.SetErrhandler(errhandler.Return))
		for _, room := range []int{length - 1, 4096, 2048, 2047, 1025, 0} {
			get(comm.Sendrecv(c, long, next%c.Size(), 0, buf, previous%c.Size(), 0))
			clear(buf)
			_, err := comm.Sendrecv(c, long, next%c.Size(), 0, buf[:room], previous%c.Size(), 0)
			if !errors.Is(err, errhandler.ErrTruncate) || slices.Max(buf[room:]) != 0 {
				return fmt.Errorf("with room for %d bytes, the byte %#x lies behind them, and the error is %w", room, slices.Max(buf[room:]), err)
			}
		}
	}
	fmt.Println("reads are checked:", hasQuirk(checkedReads))
	return nil
})

// Where the check cannot see every read, Init turns single copy off, and needs no warning.
func TestTruncationWithAndWithoutCheckedReads(t *testing.T) {
	if !isOpenMPI() {
		t.Skip("this library lacks Open MPI's parameters")
	}
	t.Parallel()
	p := truncatesWhereALongMessageWas
	launch(t, 2, uncured(p)).succeeds().times(2, "reads are checked: true")
	launch(t, 2, uncured(p, "OMPI_MCA_btl=self,tcp,vader", "OMPI_MCA_btl_tcp_if_include=lo")).succeeds().times(2, "reads are checked: true")
	for _, settings := range [][]string{
		{withSingleCopy[1]},
		{"OMPI_MCA_btl_vader_eager_limit=1024"},
		{"OMPI_MCA_smsc=^cma", "OMPI_MCA_btl_vader_single_copy_mechanism=emulated"},
		transports()["TCP"],
	} {
		launch(t, 2, uncured(p, settings...)).succeeds().times(2, "reads are checked: false")
	}
	launch(t, 1, uncured(p).with(":", "-n", "1").with(uncured(p, withSingleCopy[1])...)).exits(0).times(2, "reads are checked: false").times(0, "max_rdma")
}
