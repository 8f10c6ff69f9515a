package native

/*
#cgo noescape mpiguard_send
#cgo nocallback mpiguard_send
#cgo noescape mpiguard_recv
#cgo nocallback mpiguard_recv
#cgo noescape mpiguard_sendrecv
#cgo nocallback mpiguard_sendrecv
#cgo noescape mpiguard_probe
#cgo nocallback mpiguard_probe
#cgo noescape mpiguard_post
#cgo nocallback mpiguard_post
#include "message.h"
*/
import "C"

import (
	"runtime"
	"slices"
	"sync/atomic"
	"unsafe"
)

// Mode says how a message is sent or received. It is a sum of the constants.
type Mode int

// The modes.
const (
	Standard    Mode = 0
	Receiving   Mode = C.MPIGUARD_RECEIVING
	Synchronous Mode = C.MPIGUARD_SYNCHRONOUS
	ToSelf      Mode = C.MPIGUARD_TO_SELF
	Persistent  Mode = C.MPIGUARD_PERSISTENT
)

// Send is MPI_Send or MPI_Ssend.
func Send(comm Handle, buf Buffer, dest, tag int, mode Mode) error {
	var code C.int
	C.mpiguard_send(comm.c(), buf.chars(), buf.count(), buf.code(), C.int(dest), C.int(tag), C.int(mode), &code)
	return check(code)
}

// SendPieces is [Send] of the bytes of all pieces, in one message.
func SendPieces(comm Handle, pieces [][]byte, dest, tag int, mode Mode) error {
	var pins runtime.Pinner
	defer pins.Unpin()
	var lengths []C.int
	var addresses []C.MPI_Aint
	for _, piece := range pieces {
		for run := range slices.Chunk(piece, 1<<30) {
			pins.Pin(&run[0])
			lengths, addresses = append(lengths, C.int(len(run))), append(addresses, C.MPI_Aint(uintptr(unsafe.Pointer(&run[0]))))
		}
	}
	return check(C.mpiguard_send_pieces(comm.c(), C.int(len(lengths)), &lengths[0], &addresses[0], C.int(dest), C.int(tag), C.int(mode)))
}

// Recv is MPI_Recv. Like every receive, it may report a truncation by a length that buf cannot hold.
func Recv(comm Handle, buf Buffer, source, tag int) (Status, error) {
	var s C.mpiguard_status
	C.mpiguard_recv(comm.c(), buf.chars(), buf.count(), buf.code(), C.int(source), C.int(tag), &s)
	return Status{int(s.source), int(s.tag), int(s.bytes)}, check(s.code)
}

// Sendrecv is MPI_Sendrecv. It stores sending in record once only the send remains.
func Sendrecv(comm Handle, mode Mode, out Buffer, dest, outTag int, in Buffer, source, inTag int, record *atomic.Uint64, sending uint64) (Status, error) {
	var s C.mpiguard_status
	word := (*C.uint64_t)(unsafe.Pointer(record))
	C.mpiguard_sendrecv(comm.c(), C.int(mode), out.chars(), out.count(), out.code(), C.int(dest), C.int(outTag),
		in.chars(), in.count(), in.code(), C.int(source), C.int(inTag), word, C.uint64_t(sending), &s)
	return Status{int(s.source), int(s.tag), int(s.bytes)}, check(s.code)
}

// Post makes r a request for a message. The caller keeps buf pinned until it is done.
func (r *Request) Post(comm Handle, mode Mode, buf Buffer, peer, tag int) error {
	C.mpiguard_post(comm.c(), C.int(mode), buf.chars(), buf.count(), buf.code(), C.int(peer), C.int(tag), (*C.mpiguard_request)(r))
	return check(r.code)
}

// ChooseSenders lets the seed decide what AnySource matches, on all communicators but exempt.
func ChooseSenders(seed int64, exempt Handle) {
	C.mpiguard_choose_senders(C.uint64_t(seed), exempt.c())
}

// Peek is Iprobe that leaves the seed's choices as they are.
func Peek(comm Handle, source, tag int) (Status, bool) {
	var found C.int
	status, err := statusOf(C.mpiguard_probe_once(comm.c(), C.int(source), C.int(tag), &found, nil))
	return status, found != 0 && err == nil
}

// Probe is MPI_Probe.
func Probe(comm Handle, source, tag int) (Status, error) {
	return statusOf(C.mpiguard_probe(comm.c(), C.int(source), C.int(tag), nil, nil))
}

// Iprobe is MPI_Iprobe.
func Iprobe(comm Handle, source, tag int) (Status, bool, error) {
	var found C.int
	status, err := statusOf(C.mpiguard_probe(comm.c(), C.int(source), C.int(tag), &found, nil))
	return status, found != 0 && err == nil, err
}

// Mprobe is MPI_Mprobe.
func Mprobe(comm Handle, source, tag int) (Handle, Status, error) {
	var message C.mpiguard_handle
	status, err := statusOf(C.mpiguard_probe(comm.c(), C.int(source), C.int(tag), nil, &message))
	return Handle(message), status, err
}

// Improbe is MPI_Improbe. It gives zero if there is no message.
func Improbe(comm Handle, source, tag int) (Handle, Status, error) {
	var found C.int
	var message C.mpiguard_handle
	status, err := statusOf(C.mpiguard_probe(comm.c(), C.int(source), C.int(tag), &found, &message))
	if found == 0 || err != nil {
		return 0, status, err
	}
	return Handle(message), status, nil
}

// Mrecv is MPI_Mrecv.
func Mrecv(message Handle, buf Buffer) error {
	return check(C.mpiguard_mrecv(message.c(), buf.chars(), buf.count(), buf.code()).code)
}

// Drain receives the messages that wait with the tag, as bytes, and passes each to take.
func Drain(comm Handle, tag int, take func(from int, data []byte)) (err error) {
	// A probe that finds nothing makes the progress that lets the next one succeed.
	for misses := 0; misses < 2; {
		var message Handle
		var status Status
		message, status, err = Improbe(comm, AnySource, tag)
		if message == 0 {
			misses++
			continue
		}
		data := make([]byte, status.Bytes)
		err = Mrecv(message, BufferOf(data))
		if err != nil {
			misses++
			continue
		}
		take(status.Source, data)
	}
	return err
}
