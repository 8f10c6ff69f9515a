package audit

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/peer"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// maxTypeNotes bounds the notes that are kept. A note is never taken if its message was truncated, or went to foreign code.
const maxTypeNotes = 1 << 20

// A typeNote tells the receiver a message's element type. It travels beside the message,
// which stays as foreign code expects it.
// The checksum pairs them up even if receives complete out of order.
type typeNote struct {
	id, tag, bytes, checksum uint64
	source                   int
}

// typeNotes pairs the notes that have come with the messages that this rank has received.
type typeNotes struct {
	sync.Mutex
	private native.Handle
	// inbox holds the receives that are posted for notes, in the order in which they complete.
	inbox []typeNoteReceive
	// types holds the hashes of the element types that the notes have brought, and count is their number.
	types map[typeNote][]uint32
	count int
	// unverified holds the receives whose type note had not come in time, and unchecked counts those that were given up.
	unverified []unverifiedReceive
	unchecked  int
}

// maxUnverified bounds the receives that wait for Finalize to check them.
const maxUnverified = 1 << 16

type unverifiedReceive struct {
	key  typeNote
	want native.Type
	// shared says that foreign code may have sent the message, so that a type note with its key may be another's.
	shared bool
}

// typeNoteWait is how long a receive waits for a type note that lags behind its message.
const typeNoteWait = 10 * time.Millisecond

var scratch = sync.Pool{New: func() any { return new([4096]byte) }}

// typeNoteOf sums a copy: passing data to crc32 would move every sender's buffer to the heap.
func typeNoteOf(id uint64, tag int, data []byte, source int) typeNote {
	piece := scratch.Get().(*[4096]byte)
	defer scratch.Put(piece)
	var sum uint32
	for at := 0; at < len(data); at += len(piece) {
		sum = crc32.Update(sum, crc32.IEEETable, piece[:copy(piece[:], data[at:])])
	}
	return typeNote{id, uint64(tag), uint64(len(data)), uint64(sum), source}
}

// SendTypeNote tells the world rank dest the element type of a message that is about to be sent.
func SendTypeNote(id uint64, dest, tag int, buf native.Buffer) {
	if buf.Len == 0 {
		return
	}
	n, note := &current.Load().typeNotes, typeNoteOf(id, tag, buf.Bytes(), whoami.Rank())
	if dest == note.source { // MPICH's send to self waits for its receive.
		n.Lock()
		defer n.Unlock()
		n.keep(note, buf.Type.Hash())
		return
	}
	words := typeNoteWords{note.id, note.tag, note.bytes, note.checksum, uint64(buf.Type.Hash())}
	_ = native.Send(n.private, native.BufferOf(words[:]), peerlist.Peers().Index(dest), typeNoteTag, native.Standard) // The message will fail too.
}

// VerifyTypeNote checks the element type of data, which came from the world rank source.
// If the type note is late, or foreign code may have sent no type note, Finalize checks it.
func VerifyTypeNote(id uint64, source, tag int, data []byte, want native.Type, shared bool) error {
	if len(data) == 0 {
		return nil
	}
	r := unverifiedReceive{typeNoteOf(id, tag, data, source), want, shared}
	for began := time.Now(); ; peer.Pause(began) {
		done, err := current.Load().typeNotes.poll(r, shared || time.Since(began) > typeNoteWait)
		if done {
			return err
		}
	}
}

func (n *typeNotes) poll(r unverifiedReceive, last bool) (done bool, err error) {
	n.Lock()
	defer n.Unlock()
	n.receive(peerlist.Peers().Index(r.key.source))
	found, err := n.verify(r)
	switch {
	case found || !last:
	case len(n.unverified) < maxUnverified:
		n.unverified = append(n.unverified, r)
	default:
		n.unchecked++
	}
	return found || last, err
}

func (n *typeNotes) verify(r unverifiedReceive) (found bool, err error) {
	sent, found := n.take(r.key, r.want.Hash())
	if found && sent != r.want.Hash() {
		err = &errhandler.Error{Class: errhandler.ErrType, Err: fmt.Errorf("world rank %d sent %v with tag %d, and the buffer is of %v", r.key.source, native.NameOfHash(sent), r.key.tag, r.want)}
	}
	return found, err
}

// verifyLate checks the receives whose type note was late, and returns the first that had a wrong type.
func (n *typeNotes) verifyLate() (wrong error) {
	for _, r := range n.unverified {
		found, err := n.verify(r)
		if err != nil && !r.shared {
			wrong = cmp.Or(wrong, err)
		} else if err != nil || !found {
			n.unchecked++
		}
	}
	return wrong
}

// reportLate ends the job for a wrong type, since the receive has returned long ago.
func (n *typeNotes) reportLate() {
	if err := n.verifyLate(); err != nil {
		endJob(fmt.Sprintf("an earlier receive: %v; results may be wrong", err))
	}
	if n.unchecked > 0 {
		report.Warn(fmt.Sprintf("check=on could not compare the element types of some messages (%d), as happens if foreign code sends one, or its buffer changes during the send", n.unchecked))
	}
}

func (n *typeNotes) take(key typeNote, want uint32) (uint32, bool) {
	types := n.types[key]
	if len(types) == 0 {
		return 0, false
	}
	i := max(slices.Index(types, want), 0)
	sent := types[i]
	types[i] = types[0]
	n.types[key] = types[1:]
	if len(types) == 1 {
		delete(n.types, key)
	}
	n.count--
	return sent, true
}

func (n *typeNotes) keep(key typeNote, element uint32) {
	n.count++
	if n.types == nil || n.count > maxTypeNotes {
		n.types, n.count = map[typeNote][]uint32{}, 1
	}
	n.types[key] = append(n.types[key], element)
}
