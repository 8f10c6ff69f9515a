package audit

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/native"
	"github.com/mpiguard/mpiguard/internal/peer"
	"github.com/mpiguard/mpiguard/internal/peerlist"
	"github.com/mpiguard/mpiguard/internal/report"
)

// maxLabels bounds those whose message was truncated, or went to foreign code.
const maxLabels = 1 << 20

// A label travels beside its message, which stays as foreign code expects it.
// The checksum pairs them up even if receives complete out of order.
type label struct {
	id, tag, bytes, checksum uint64
	source                   int
}

var labels struct {
	sync.Mutex
	types map[label][]uint32 // their hashes
	count int
	// unlabelled holds the receives whose label had not come in time, and unchecked counts those that were given up.
	unlabelled []unlabelledReceive
	unchecked  int
}

// maxUnlabelled bounds the receives that wait for Finalize to check them.
const maxUnlabelled = 1 << 16

type unlabelledReceive struct {
	key  label
	want native.Type
	// shared says that foreign code may have sent the message, so that a label with its key may be another's.
	shared bool
}

// labelPatience is how long a receive waits for a label that lags behind its message.
const labelPatience = 10 * time.Millisecond

var scratch = sync.Pool{New: func() any { return new([4096]byte) }}

// labelOf sums a copy: passing data to crc32 would move every sender's buffer to the heap.
func labelOf(id uint64, tag int, data []byte, source int) label {
	piece := scratch.Get().(*[4096]byte)
	defer scratch.Put(piece)
	var sum uint32
	for at := 0; at < len(data); at += len(piece) {
		sum = crc32.Update(sum, crc32.IEEETable, piece[:copy(piece[:], data[at:])])
	}
	return label{id, uint64(tag), uint64(len(data)), uint64(sum), source}
}

// Label tells the world rank dest the element type of a message that is about to be sent.
func Label(id uint64, dest, tag int, buf native.Buffer) {
	if buf.Len == 0 {
		return
	}
	l := labelOf(id, tag, buf.Bytes(), report.Rank())
	if dest == l.source { // MPICH's send to self waits for its receive.
		labels.Lock()
		defer labels.Unlock()
		keepLabel(l, buf.Type.Hash())
		return
	}
	words := labelWords{l.id, l.tag, l.bytes, l.checksum, uint64(buf.Type.Hash())}
	_ = native.Send(private, native.BufferOf(words[:]), peerlist.Peers().Index(dest), labelTag, native.Standard) // The message will fail too.
}

// VerifyLabel checks the element type of data, which came from the world rank source.
// If the label is late, or foreign code may have sent no label, Finalize checks it.
func VerifyLabel(id uint64, source, tag int, data []byte, want native.Type, shared bool) error {
	if len(data) == 0 {
		return nil
	}
	r := unlabelledReceive{labelOf(id, tag, data, source), want, shared}
	for began := time.Now(); ; peer.Pause(began) {
		done, err := r.poll(shared || time.Since(began) > labelPatience)
		if done {
			return err
		}
	}
}

func (r unlabelledReceive) poll(last bool) (done bool, err error) {
	labels.Lock()
	defer labels.Unlock()
	receiveLabels(peerlist.Peers().Index(r.key.source))
	found, err := r.verify()
	switch {
	case found || !last:
	case len(labels.unlabelled) < maxUnlabelled:
		labels.unlabelled = append(labels.unlabelled, r)
	default:
		labels.unchecked++
	}
	return found || last, err
}

func (r unlabelledReceive) verify() (found bool, err error) {
	sent, found := takeLabel(r.key, r.want.Hash())
	if found && sent != r.want.Hash() {
		err = &errhandler.Error{Class: errhandler.ErrType, Err: fmt.Errorf("world rank %d sent %v with tag %d, and the buffer is of %v", r.key.source, native.NameOfHash(sent), r.key.tag, r.want)}
	}
	return found, err
}

// verifyUnlabelled checks the receives whose label was late, and returns the first that had a wrong type.
func verifyUnlabelled() (wrong error) {
	for _, r := range labels.unlabelled {
		found, err := r.verify()
		if err != nil && !r.shared {
			wrong = cmp.Or(wrong, err)
		} else if err != nil || !found {
			labels.unchecked++
		}
	}
	return wrong
}

// reportUnlabelled ends the job for a wrong type, since the receive has returned long ago.
func reportUnlabelled() {
	if err := verifyUnlabelled(); err != nil {
		endJob(fmt.Sprintf("an earlier receive: %v; results may be wrong", err))
	}
	if labels.unchecked > 0 {
		report.Warn(fmt.Sprintf("check=on could not compare the element types of some messages (%d), as happens if foreign code sends one, or its buffer changes during the send", labels.unchecked))
	}
}

func takeLabel(key label, want uint32) (uint32, bool) {
	types := labels.types[key]
	if len(types) == 0 {
		return 0, false
	}
	i := max(slices.Index(types, want), 0)
	sent := types[i]
	types[i] = types[0]
	if labels.types[key] = types[1:]; len(types) == 1 {
		delete(labels.types, key)
	}
	labels.count--
	return sent, true
}

func keepLabel(key label, element uint32) {
	if labels.count++; labels.types == nil || labels.count > maxLabels {
		labels.types, labels.count = map[label][]uint32{}, 1
	}
	labels.types[key] = append(labels.types[key], element)
}
