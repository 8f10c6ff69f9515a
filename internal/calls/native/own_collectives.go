//go:build cgo

package native

import "github.com/mpiguard/mpiguard/internal/calls/pin"

// These are the collectives that mpiguard makes for its own ends.

var (
	barrier, bcast      = PatternNamed("Barrier"), PatternNamed("Bcast")
	allreduce, scan     = PatternNamed("Allreduce"), PatternNamed("Scan")
	allgather, alltoall = PatternNamed("Allgather"), PatternNamed("Alltoall")
)

// Barrier is MPI_Barrier.
func Barrier(comm Handle) error { return (&Collective{Pattern: barrier}).Run(comm) }

// Combine is MPI_Allreduce in place.
func Combine[T any](comm Handle, values []T, op Op) error {
	return (&Collective{Pattern: allreduce, Recv: BufferOf(values), Count: len(values), Op: op, Placement: SendInPlace}).Run(comm)
}

// CombineSoFar is MPI_Scan in place.
func CombineSoFar[T any](comm Handle, values []T, op Op) error {
	return (&Collective{Pattern: scan, Recv: BufferOf(values), Count: len(values), Op: op, Placement: SendInPlace}).Run(comm)
}

// Transpose is MPI_Alltoall in place, over size ranks.
func Transpose[T any](comm Handle, size int, values []T) error {
	return (&Collective{Pattern: alltoall, Recv: BufferOf(values), Count: len(values) / size, Placement: SendInPlace}).Run(comm)
}

// Combination is a Combine that does not wait. Its values are pinned until Wait returns.
type Combination struct {
	Request
	values *pin.Pin
}

// BeginCombine is MPI_Iallreduce in place. A failure comes from Wait.
func BeginCombine[T any](comm Handle, values []T, op Op) *Combination {
	c := &Combination{values: BufferOf(values).Pin()}
	k := Collective{Pattern: allreduce, Recv: BufferOf(values), Count: len(values), Op: op, Placement: SendInPlace}
	_ = k.Launch(comm, Nonblocking, nil, &c.Request)
	return c
}

// Wait waits for the result.
func (c *Combination) Wait() error {
	defer c.values.Release()
	return c.Request.Wait()
}

// Abandon stands in for Wait, and leaves the values to the library.
func (c *Combination) Abandon() { pin.Keep(c.values) }

// Broadcast is MPI_Bcast.
func Broadcast[T any](comm Handle, values []T, root int) error {
	return (&Collective{Pattern: bcast, Recv: BufferOf(values), Count: len(values), Root: root}).Run(comm)
}

// BroadcastBytes gives every rank the root's data, of any length.
func BroadcastBytes(comm Handle, data []byte, root int) ([]byte, error) {
	length := []int{len(data)}
	if err := Broadcast(comm, length, root); err != nil {
		return nil, err
	}
	received := make([]byte, length[0])
	copy(received, data)
	return received, Broadcast(comm, received, root)
}

// GatherAll is MPI_Allgather of mine over size ranks.
func GatherAll[T any](comm Handle, size int, mine ...T) ([]T, error) {
	all := make([]T, size*len(mine))
	return all, (&Collective{Pattern: allgather, Send: BufferOf(mine), Recv: BufferOf(all), Count: len(mine)}).Run(comm)
}

// Any tells whether any rank says yes. It gives way while it waits, which not every library's blocking calls do.
func Any(comm Handle, yes bool) (bool, error) {
	vote := []bool{yes}
	err := BeginCombine(comm, vote, LogicalOr).Wait()
	return vote[0] && err == nil, err
}
