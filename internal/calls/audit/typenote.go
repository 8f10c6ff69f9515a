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

// maxTypeNotes bounds those whose message was truncated, or went to foreign code.
const maxTypeNotes = 1 << 20

// A typeNote travels beside its message, which stays as foreign code expects it.
// The checksum pairs them up even if receives complete out of order.
type typeNote struct {
	id, tag, bytes, checksum uint64
	source                   int
}

var typeNotes struct {
	sync.Mutex
	types map[typeNote][]uint32 // their hashes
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
	l := typeNoteOf(id, tag, buf.Bytes(), whoami.Rank())
	if dest == l.source { // MPICH's send to self waits for its receive.
		typeNotes.Lock()
		defer typeNotes.Unlock()
		keepTypeNote(l, buf.Type.Hash())
		return
	}
	words := typeNoteWords{l.id, l.tag, l.bytes, l.checksum, uint64(buf.Type.Hash())}
	_ = native.Send(private, native.BufferOf(words[:]), peerlist.Peers().Index(dest), typeNoteTag, native.Standard) // The message will fail too.
}

// VerifyTypeNote checks the element type of data, which came from the world rank source.
// If the type note is late, or foreign code may have sent no type note, Finalize checks it.
func VerifyTypeNote(id uint64, source, tag int, data []byte, want native.Type, shared bool) error {
	if len(data) == 0 {
		return nil
	}
	r := unverifiedReceive{typeNoteOf(id, tag, data, source), want, shared}
	for began := time.Now(); ; peer.Pause(began) {
		done, err := r.poll(shared || time.Since(began) > typeNoteWait)
		if done {
			return err
		}
	}
}

func (r unverifiedReceive) poll(last bool) (done bool, err error) {
	typeNotes.Lock()
	defer typeNotes.Unlock()
	receiveTypeNotes(peerlist.Peers().Index(r.key.source))
	found, err := r.verify()
	switch {
	case found || !last:
	case len(typeNotes.unverified) < maxUnverified:
		typeNotes.unverified = append(typeNotes.unverified, r)
	default:
		typeNotes.unchecked++
	}
	return found || last, err
}

func (r unverifiedReceive) verify() (found bool, err error) {
	sent, found := takeTypeNote(r.key, r.want.Hash())
	if found && sent != r.want.Hash() {
		err = &errhandler.Error{Class: errhandler.ErrType, Err: fmt.Errorf("world rank %d sent %v with tag %d, and the buffer is of %v", r.key.source, native.NameOfHash(sent), r.key.tag, r.want)}
	}
	return found, err
}

// verifyLate checks the receives whose type note was late, and returns the first that had a wrong type.
func verifyLate() (wrong error) {
	for _, r := range typeNotes.unverified {
		found, err := r.verify()
		if err != nil && !r.shared {
			wrong = cmp.Or(wrong, err)
		} else if err != nil || !found {
			typeNotes.unchecked++
		}
	}
	return wrong
}

// reportLate ends the job for a wrong type, since the receive has returned long ago.
func reportLate() {
	if err := verifyLate(); err != nil {
		endJob(fmt.Sprintf("an earlier receive: %v; results may be wrong", err))
	}
	if typeNotes.unchecked > 0 {
		report.Warn(fmt.Sprintf("check=on could not compare the element types of some messages (%d), as happens if foreign code sends one, or its buffer changes during the send", typeNotes.unchecked))
	}
}

func takeTypeNote(key typeNote, want uint32) (uint32, bool) {
	types := typeNotes.types[key]
	if len(types) == 0 {
		return 0, false
	}
	i := max(slices.Index(types, want), 0)
	sent := types[i]
	types[i] = types[0]
	if typeNotes.types[key] = types[1:]; len(types) == 1 {
		delete(typeNotes.types, key)
	}
	typeNotes.count--
	return sent, true
}

func keepTypeNote(key typeNote, element uint32) {
	if typeNotes.count++; typeNotes.types == nil || typeNotes.count > maxTypeNotes {
		typeNotes.types, typeNotes.count = map[typeNote][]uint32{}, 1
	}
	typeNotes.types[key] = append(typeNotes.types[key], element)
}
