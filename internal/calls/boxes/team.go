package boxes

import (
	"maps"
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// CommTeam is a Team on a private communicator. Under ULFM, a caller that gets an error must revoke it, as others may wait for this rank.
type CommTeam struct {
	Handle     native.Handle
	Rank, Size int
	// Await, unless it is nil, waits for a transfer's message of so many bytes, in place of a loop that keeps the core.
	Await func(r *native.Request, bytes int) error
}

// Place returns this rank, and the number of ranks.
func (t CommTeam) Place() (rank, size int) { return t.Rank, t.Size }

// Sum is MPI_Allreduce.
func (t CommTeam) Sum(numbers []int) error { return native.Combine(t.Handle, numbers, native.Sum) }

// Deliver passes a packet on by each power of two that is in the distance to its receiver.
// So a rank exchanges with log2(Size) others, and needs no count from every rank, as MPI_Alltoallv would.
func (t CommTeam) Deliver(packets []int, length int) ([]int, error) {
	for distance := 1; distance < t.Size; distance *= 2 {
		staying, leaving := t.sort(packets, length, distance)
		count := []int{0}
		if err := t.shift(distance, []int{len(leaving)}, count); err != nil {
			return nil, err
		}
		packets = append(staying, make([]int, count[0])...)
		if err := t.shift(distance, leaving, packets[len(staying):]); err != nil {
			return nil, err
		}
	}
	return slices.Clone(packets), nil
}

// DeliverBytes takes a message to each rank that has one in the map. It returns those for this rank, in the order of their senders.
func (t CommTeam) DeliverBytes(messages map[int][]byte) (received [][]byte, err error) {
	// A packet has its receiver, its sender, and the length of the piece that follows. Those between two ranks keep their order.
	const head, words = 3, 29
	pieceOf := func(packet []int) []byte { return native.BufferOf(packet[head:]).Bytes()[:packet[2]] }
	var packets []int
	for receiver, message := range messages {
		for piece := range slices.Chunk(message, words*bits.UintSize/8) {
			packet := [head + words]int{receiver, t.Rank, len(piece)}
			copy(pieceOf(packet[:]), piece)
			packets = append(packets, packet[:]...)
		}
	}
	if packets, err = t.Deliver(packets, head+words); err != nil {
		return nil, err
	}
	bySender := map[int][]byte{}
	for packet := range slices.Chunk(packets, head+words) {
		bySender[packet[1]] = append(bySender[packet[1]], pieceOf(packet)...)
	}
	for _, sender := range slices.Sorted(maps.Keys(bySender)) {
		received = append(received, bySender[sender])
	}
	return received, nil
}

// sort separates the packets that go on by this distance from those that stay.
func (t CommTeam) sort(packets []int, length, distance int) (staying, leaving []int) {
	for packet := range slices.Chunk(packets, length) {
		ahead := (packet[0] - t.Rank + t.Size) % t.Size
		if ahead&distance == 0 {
			staying = append(staying, packet...)
		} else {
			leaving = append(leaving, packet...)
		}
	}
	return staying, leaving
}

func (t CommTeam) shift(distance int, out, in []int) error {
	dest, source := (t.Rank+distance)%t.Size, (t.Rank-distance+t.Size)%t.Size
	_, err := native.Sendrecv(t.Handle, native.Standard, native.BufferOf(out), dest, 0, native.BufferOf(in), source, 0, new(atomic.Uint64), 0)
	return err
}
