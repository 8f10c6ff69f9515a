package boxes

import (
	"maps"
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/mpiguard/mpiguard/internal/native"
)

// Line is a Team on a private communicator. Under ULFM, a caller that gets an error must revoke it, as others may wait for this rank.
type Line struct {
	Handle     native.Handle
	Rank, Size int
	// Await, unless it is nil, waits for a transfer's message of so many bytes, in place of a loop that keeps the core.
	Await func(r *native.Request, bytes int) error
}

// Place returns this rank, and the number of ranks.
func (l Line) Place() (rank, size int) { return l.Rank, l.Size }

// Sum is MPI_Allreduce.
func (l Line) Sum(numbers []int) error { return native.Combine(l.Handle, numbers, native.Sum) }

// Deliver passes a letter on by each power of two that is in the distance to its receiver.
// So a rank exchanges with log2(Size) others, and needs no count from every rank, as MPI_Alltoallv would.
func (l Line) Deliver(letters []int, length int) ([]int, error) {
	for distance := 1; distance < l.Size; distance *= 2 {
		staying, leaving := l.sort(letters, length, distance)
		count := []int{0}
		if err := l.shift(distance, []int{len(leaving)}, count); err != nil {
			return nil, err
		}
		letters = append(staying, make([]int, count[0])...)
		if err := l.shift(distance, leaving, letters[len(staying):]); err != nil {
			return nil, err
		}
	}
	return slices.Clone(letters), nil
}

// DeliverBytes takes a message to each rank that has one in the map. It returns those for this rank, in the order of their senders.
func (l Line) DeliverBytes(messages map[int][]byte) (received [][]byte, err error) {
	// A letter has its receiver, its sender, and the length of the piece that follows. Those between two ranks keep their order.
	const head, words = 3, 29
	pieceOf := func(letter []int) []byte { return native.BufferOf(letter[head:]).Bytes()[:letter[2]] }
	var letters []int
	for receiver, message := range messages {
		for piece := range slices.Chunk(message, words*bits.UintSize/8) {
			letter := [head + words]int{receiver, l.Rank, len(piece)}
			copy(pieceOf(letter[:]), piece)
			letters = append(letters, letter[:]...)
		}
	}
	if letters, err = l.Deliver(letters, head+words); err != nil {
		return nil, err
	}
	bySender := map[int][]byte{}
	for letter := range slices.Chunk(letters, head+words) {
		bySender[letter[1]] = append(bySender[letter[1]], pieceOf(letter)...)
	}
	for _, sender := range slices.Sorted(maps.Keys(bySender)) {
		received = append(received, bySender[sender])
	}
	return received, nil
}

// sort separates the letters that go on by this distance from those that stay.
func (l Line) sort(letters []int, length, distance int) (staying, leaving []int) {
	for letter := range slices.Chunk(letters, length) {
		if ahead := (letter[0] - l.Rank + l.Size) % l.Size; ahead&distance == 0 {
			staying = append(staying, letter...)
		} else {
			leaving = append(leaving, letter...)
		}
	}
	return staying, leaving
}

func (l Line) shift(distance int, out, in []int) error {
	dest, source := (l.Rank+distance)%l.Size, (l.Rank-distance+l.Size)%l.Size
	_, err := native.Sendrecv(l.Handle, native.Standard, native.BufferOf(out), dest, 0, native.BufferOf(in), source, 0, new(atomic.Uint64), 0)
	return err
}
