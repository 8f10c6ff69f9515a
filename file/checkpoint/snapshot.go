package checkpoint

import (
	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/boxes"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
	"github.com/mpiguard/mpiguard/internal/storage/codec"
	"github.com/mpiguard/mpiguard/internal/storage/item"
)

// arena is memory that a series uses again. It lies outside Go's heap, where it
// would let as much garbage again pile up before each collection.
type arena struct{ mapped []byte }

// take returns so many bytes, and ends the use of those that it has returned before.
func (a *arena) take(bytes int) ([]byte, error) {
	if bytes <= len(a.mapped) {
		return a.mapped[:bytes], nil
	}
	a.free(false)
	// The spare eighth is for items that grow, and takes no memory until they do.
	mapped, err := unix.Mmap(-1, 0, bytes+bytes/8, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, core.Refuse(errhandler.ErrNoMem, "there is no room for a copy of %d bytes: %w", bytes, err)
	}
	_ = unix.Madvise(mapped, unix.MADV_HUGEPAGE) // Only a hint, which shortens the first Save.
	a.mapped = mapped
	return mapped[:bytes], nil
}

// free gives the memory back. Its addresses stay valid if the library may still use them.
func (a *arena) free(stillInUse bool) {
	switch {
	case a.mapped == nil:
	case stillInUse:
		_ = unix.Madvise(a.mapped, unix.MADV_DONTNEED)
	default:
		_ = unix.Munmap(a.mapped)
	}
	a.mapped = nil
}

// snapshot is a checkpoint that has been compared, copied and described, and needs nothing of the program's any more.
type snapshot struct {
	*session
	layout []checkpointfile.Item
	// memory holds this rank's parts, one after another.
	memory []byte
}

// takeSnapshot is all of a Save that the program must wait for.
func (s *session) takeSnapshot(room *arena) (*snapshot, error) {
	if err := s.shareError(s.takeValues()); err != nil {
		return nil, err
	}
	if err := s.compareSinglesAtOnce(); err != nil {
		return nil, err
	}
	memory, err := s.copyParts(room)
	if err := s.shareError(err); err != nil {
		return nil, err
	}
	layout, err := s.layOut()
	return &snapshot{s, layout, memory}, err
}

// compareSinglesAtOnce is compareSingles for values that have not been written yet.
func (s *session) compareSinglesAtOnce() error {
	numbers := make([]int64, 2*len(s.parts))
	for i, p := range s.parts {
		if p.IsReplicated() && s.Size > 1 {
			p.summary = summarize(p.data)
			numbers[2*i], numbers[2*i+1] = p.summary.length, int64(p.summary.checksum)
		}
	}
	if err := native.Broadcast(s.Handle, numbers, 0); err != nil {
		return err
	}
	return s.compareSingles(func(i int) summary { return summary{numbers[2*i], uint32(numbers[2*i+1])} })
}

// ownBytes is how much of a part this rank stores.
func (s *session) ownBytes(p *part) int {
	if p.IsReplicated() && s.Rank != 0 {
		return 0
	}
	return int(p.length * p.element.Bytes)
}

// copyParts has the parts refer to a copy of their data, without any ghosts.
func (s *session) copyParts(room *arena) ([]byte, error) {
	total := 0
	for _, p := range s.parts {
		total += padded(s.ownBytes(p))
	}
	memory, err := room.take(total)
	if err != nil {
		return nil, err
	}
	rest := memory
	for _, p := range s.parts {
		own := rest[:s.ownBytes(p)]
		p.copyTo(own)
		clear(rest[len(own):padded(len(own))])
		// The item's functions would keep the program's memory alive.
		p.Spec = &item.Spec{Name: p.Name, Form: p.Form, Block: p.Block}
		p.memory, p.data, rest = own, codec.Parts{own}, rest[padded(len(own)):]
		call.NoteProgress()
	}
	s.copied = true
	return memory, nil
}

func (p *part) copyTo(own []byte) {
	switch {
	case len(own) == 0:
	case p.data != nil:
		for _, piece := range p.data {
			own = own[copy(own, piece):]
		}
	case p.Ghosts > 0: // A transfer to this rank itself leaves the ghosts out.
		cells, moves := p.box(), boxes.NewMoves()
		moves.Send(0, boxes.Part{Holds: cells.Grown(p.Ghosts), Cells: cells})
		moves.Receive(0, boxes.Part{Holds: cells, Cells: cells})
		_ = boxes.NewTransfer(boxes.CommTeam{Size: 1}, moves, int(p.element.Bytes), boxes.Options{}).Run([][]byte{p.memory}, [][]byte{own}) // It has no message that could fail.
	default:
		copy(own, p.memory)
	}
}
