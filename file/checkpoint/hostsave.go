package checkpoint

import (
	"cmp"
	"os"
	"slices"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/hashing"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/calls/pin"
	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
)

// hostGeneration is the store that is the hosts' own folders. Each rank writes its
// snapshot there as it is, and sends the same bytes to a rank on another host.
type hostGeneration struct {
	*hosts
	number int64
	memory []byte
	// content is a checksum of all ranks' data.
	content uint64
	written []hostFile
	// committing says that all ranks have written theirs.
	committing bool
}

// tagCopy is beyond the tags that a Block's trade uses on the same communicator.
const tagCopy = 32767

func (g *hostGeneration) write(s *session, layout []checkpointfile.Item) error {
	g.remove(func(f hostFile) bool { return f.number > g.newest && f.number < g.number }) // Interrupted Saves have left them.
	header := partHeader{Rank: s.Rank, Bytes: int64(len(g.memory)), Checksum: sumInPieces(g.memory), Pieces: s.pieces()}
	header.Generation = generationHeader{g.opening, g.number, s.Size, checkpointfile.EncodeHeader(layout), checkpointfile.LayOut(layout)}
	head := header.encode()

	own := g.create(s, hostFile{number: g.number, part: s.Rank})
	own.write(head)
	own.write(g.memory)
	failure := finishPart(own)
	copyFailure, err := g.tradeCopies(s, head)
	if err != nil {
		return err
	}
	content := []uint64{hashing.Mix(uint64(s.Rank+1), uint64(header.Checksum))}
	if err := combine(s, content, native.BitXor); err != nil {
		return err
	}
	g.content = content[0]
	return s.shareError(cmp.Or(failure, copyFailure))
}

// sumInPieces returns the checksum of the data. It works in pieces, so that Go can give the processor to the solver in between.
func sumInPieces(data []byte) (checksum uint32) {
	for piece := range slices.Chunk(data, writePiece) {
		checksum = sumOfPart(checksum, piece)
		call.NoteProgress()
	}
	return checksum
}

// create returns a writer, which holds the failure if there is one.
func (g *hostGeneration) create(s *session, f hostFile) *writer {
	f.isPartial = true
	w := &writer{backgroundComm: s.backgroundComm, unsummed: true}
	w.file, w.err = g.dir.OpenFile(f.name(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if w.err == nil {
		g.written = append(g.written, f)
	}
	w.seek(0)
	return w
}

func finishPart(w *writer) error { return cmp.Or(w.sync(), w.file.Close()) }

// tradeCopies sends this rank's part to its copy holder, and stores the copies that it is sent. It returns a failure
// of the disk, and one of the exchange. After the former it still receives everything, so that no sender is left waiting.
func (g *hostGeneration) tradeCopies(s *session, head []byte) (failure, err error) {
	if g.copyHolder == noCopyHolder {
		return nil, nil
	}
	pieceBytes := min(call.PieceBytes(), steadyPiece)
	inbox, err := g.inbox.take(pieceBytes)
	if err := s.shareError(err); err != nil {
		return nil, err
	}
	held := native.BufferOf(head).Pin()
	defer func() {
		if err != nil {
			s.backgroundComm.cutShort.Store(true)
			pin.Keep(held)
		} else {
			held.Release()
		}
	}()
	// An empty message ends the file.
	messages := slices.Concat(slices.Collect(slices.Chunk(head, pieceBytes)), slices.Collect(slices.Chunk(g.memory, pieceBytes)), [][]byte{nil})
	sends := make([]native.Request, len(messages))
	for i, message := range messages {
		if err := sends[i].Post(s.backgroundComm.Handle, native.Standard, native.ScalarsOf(message), g.copyHolder, tagCopy); err != nil {
			return nil, cmp.Or(s.backgroundComm.interruption(), err)
		}
	}
	for _, sender := range g.senders {
		w := g.create(s, hostFile{number: g.number, part: sender, isCopy: true})
		err := receiveCopy(s.backgroundComm, sender, inbox, w)
		failure = cmp.Or(failure, finishPart(w))
		if err != nil {
			return nil, err
		}
	}
	for i := range sends {
		if err := s.backgroundComm.await(&sends[i], len(messages[i])); err != nil {
			return nil, err
		}
	}
	return failure, nil
}

func receiveCopy(c *backgroundComm, sender int, inbox []byte, w *writer) error {
	for {
		var r native.Request
		_ = r.Post(c.Handle, native.Receiving, native.ScalarsOf(inbox), sender, tagCopy) // A failure comes from the wait.
		err := c.await(&r, len(inbox))
		if err != nil || r.Status().Bytes == 0 {
			return err
		}
		w.write(inbox[:r.Status().Bytes])
	}
}

// commit gives this rank's files their final names. It removes the older generations too, since every part of this one is durable on two hosts.
func (g *hostGeneration) commit(*session, []checkpointfile.Item) error {
	g.committing, g.newest = true, g.number
	for _, partial := range g.written {
		final := partial
		final.isPartial = false
		if err := g.dir.Rename(partial.name(), final.name()); err != nil {
			return err
		}
	}
	if err := g.inUse.Sync(); err != nil {
		return err
	}
	g.remove(func(f hostFile) bool { return f.number < g.number })
	return nil
}

// close removes the files of a failed write. After a death it keeps them, since another host may have committed the generation.
func (g *hostGeneration) close(s *session, failure error) {
	if failure == nil || g.committing || core.IsLoss(failure) || core.Aborting() {
		return
	}
	for _, f := range g.written {
		_ = g.dir.Remove(f.name()) // The next Save tries again.
	}
}
