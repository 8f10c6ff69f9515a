package checkpoint

import (
	"cmp"
	"os"
	"runtime/debug"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/process/wire"
	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
)

// A part may be on any two hosts, on one, or on none. Each rank offers some of its host's files to the
// part's arbiter, which is the rank with the part's number modulo the size, and that chooses one.

// foundPart is a part file that this rank has mapped.
type foundPart struct {
	partHeader
	mapped, data []byte
	isCopy       bool
	// verified says that its checksum is right, and chosen that this rank serves it.
	verified, chosen bool
}

// mapParts deals the generation's files out to the folder's ranks. A rank also takes the
// part of its own number if that is there, since it most likely wants the same data.
func (h *hosts) mapParts(s *session, number int64) (found []*foundPart) {
	files := slices.DeleteFunc(h.files(), func(f hostFile) bool { return f.number != number })
	for i, f := range files {
		if i%h.sharers != h.indexInFolder && f.part != s.Rank {
			continue
		}
		part := h.mapPart(f)
		if part != nil {
			found = append(found, part)
		}
	}
	return found
}

// mapPart returns nil for a file that is of no use.
func (h *hosts) mapPart(f hostFile) *foundPart {
	file, err := h.dir.OpenFile(f.name(), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil
	}
	part := &foundPart{isCopy: f.isCopy}
	if part.mapped, err = unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED); err != nil {
		return nil
	}
	usable := readsWell(func() (valid bool) {
		part.partHeader, part.data, valid = parsePart(part.mapped)
		return valid && part.Rank == f.part && part.Generation.Number == f.number
	})
	if !usable {
		part.unmap()
		return nil
	}
	return part
}

func (p *foundPart) unmap() { _ = unix.Munmap(p.mapped) }

// readsWell is false if check is, or if the disk fails under a mapped file that check reads.
func readsWell(check func() bool) (well bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		value := recover()
		_, isFault := value.(interface{ Addr() uintptr })
		if value != nil && !isFault {
			panic(value)
		}
	}()
	return check()
}

func (p *foundPart) verify() bool {
	p.verified = p.verified || readsWell(func() bool {
		var checksum uint32
		for piece := range slices.Chunk(p.data, min(call.PieceBytes(), steadyPiece)) {
			_ = unix.Madvise(piece, unix.MADV_POPULATE_READ) // Only a hint, which saves a fault for every few pages.
			checksum = sumOfPart(checksum, piece)
			call.NoteProgress()
		}
		return checksum == p.Checksum
	})
	return p.verified
}

// chooseParts returns those that this rank serves, and the generation's header. Between
// them, the ranks then have each part once, and have verified it. Otherwise it is ErrDamaged.
func (s *session) chooseParts(found []*foundPart) ([]*foundPart, generationHeader, error) {
	found = slices.Clone(found)
	for again := []bool{true}; again[0]; {
		if err := s.shareError(s.RevokeInternalCommAfter(s.chooseAmongOffers(found))); err != nil {
			return nil, generationHeader{}, err
		}
		before := len(found)
		found = slices.DeleteFunc(found, func(p *foundPart) bool { return p.chosen && !p.verify() })
		again[0] = len(found) < before
		if err := native.Combine(s.Handle, again, native.LogicalOr); err != nil {
			return nil, generationHeader{}, err
		}
	}
	found = slices.DeleteFunc(found, func(p *foundPart) bool { return !p.chosen })
	header, err := s.commonHeader(found)
	return found, header, err
}

// chooseAmongOffers offers each found part to its arbiter, which chooses the cheapest offer, and marks those that this rank is to serve.
// Only a part's arbiter learns that it is missing.
func (s *session) chooseAmongOffers(found []*foundPart) error {
	// An offer is the arbiter, the part, the cost, the offering rank and the index in its list. A choice is the last two.
	const offerLength, choiceLength = 5, 2
	var packets []int
	parts := []int{1}
	for i, p := range found {
		cost := 1
		switch {
		case p.Rank == s.Rank:
			cost = 0
		case p.isCopy:
			cost = 2
		}
		p.chosen, parts[0] = false, max(parts[0], p.Generation.Ranks)
		packets = append(packets, p.Rank%s.Size, p.Rank, cost, s.Rank, i)
	}
	if err := native.Combine(s.InternalComm(), parts, native.Max); err != nil {
		return err
	}
	packets, err := s.team().Deliver(packets, offerLength)
	if err != nil {
		return err
	}
	offers := slices.SortedFunc(slices.Chunk(packets, offerLength), slices.Compare)
	var choices []int
	next := s.Rank
	for _, offer := range offers {
		if offer[1] == next {
			choices, next = append(choices, offer[3], offer[4]), next+s.Size
		}
	}
	if choices, err = s.team().Deliver(choices, choiceLength); err != nil {
		return err
	}
	for choice := range slices.Chunk(choices, choiceLength) {
		found[choice[1]].chosen = true
	}
	if next < parts[0] {
		return checkpointfile.Damaged("no host has a whole copy of part %d", next)
	}
	return nil
}

// commonHeader gives all ranks the generation's header as part 0 has it, and checks that the other parts come from the same job.
func (s *session) commonHeader(chosen []*foundPart) (header generationHeader, err error) {
	var data []byte
	root := []int{0}
	for _, p := range chosen {
		if p.Rank == 0 {
			root[0], data = s.Rank, wire.Encode(p.Generation)
		}
	}
	if err := native.Combine(s.Handle, root, native.Max); err != nil {
		return header, err
	}
	if data, err = native.BroadcastBytes(s.Handle, data, root[0]); err != nil {
		return header, err
	}
	header, err = wire.Decode[generationHeader](data)
	for _, p := range chosen {
		if p.Generation.Opening != header.Opening {
			err = cmp.Or(err, checkpointfile.Damaged("parts 0 and %d are from different jobs", p.Rank))
		}
	}
	return header, s.shareError(err)
}
