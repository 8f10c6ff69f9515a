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
#include "message.h"
*/
import "C"

import (
	"sync/atomic"
	"unsafe"
)

// Manner says how Send sends.
type Manner int

// The manners.
const (
	Standard    Manner = C.MPIGUARD_STANDARD
	Synchronous Manner = C.MPIGUARD_SYNCHRONOUS
	ToSelf      Manner = C.MPIGUARD_TO_SELF // standard, to the sender's own rank
)

// Send is MPI_Send or MPI_Ssend.
func Send(comm Handle, buf Buffer, dest, tag int, manner Manner) error {
	var code C.int
	C.mpiguard_send(comm.c(), buf.chars(), C.int64_t(buf.Len), C.int(buf.Type), C.int(dest), C.int(tag), C.int(manner), &code)
	return check(code)
}

// Recv is MPI_Recv.
func Recv(comm Handle, buf Buffer, source, tag int) (Status, error) {
	var s C.mpiguard_status
	C.mpiguard_recv(comm.c(), buf.chars(), C.int64_t(buf.Len), C.int(buf.Type), C.int(source), C.int(tag), &s)
	return Status{int(s.source), int(s.tag), int(s.bytes)}, check(s.code)
}

// Sendrecv is MPI_Sendrecv. It stores sending in record once only the send remains.
func Sendrecv(comm Handle, out Buffer, dest, outTag int, in Buffer, source, inTag int, record *atomic.Uint64, sending uint64) (Status, error) {
	word := (*C.uint64_t)(unsafe.Pointer(record))
	return statusOf(C.mpiguard_sendrecv(comm.c(), out.chars(), C.int64_t(out.Len), C.int(out.Type), C.int(dest), C.int(outTag),
		in.chars(), C.int64_t(in.Len), C.int(in.Type), C.int(source), C.int(inTag), word, C.uint64_t(sending)))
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

// Mrecv is MPI_Mrecv.
func Mrecv(message Handle, buf Buffer) error {
	return check(C.mpiguard_mrecv(message.c(), buf.chars(), C.int64_t(buf.Len), C.int(buf.Type)).code)
}

// Drain receives the messages that wait with the tag, as bytes, and passes each to take.
func Drain(comm Handle, tag int, take func(from int, data []byte)) (err error) {
	// A probe that finds nothing makes the progress that lets the next one succeed.
	for misses := 0; misses < 2; {
		var found C.int
		var message C.mpiguard_handle
		var status Status
		if status, err = statusOf(C.mpiguard_probe(comm.c(), AnySource, C.int(tag), &found, &message)); found == 0 || err != nil {
			misses++
			continue
		}
		data := make([]byte, status.Bytes)
		if err = Mrecv(Handle(message), BufferOf(data)); err != nil {
			misses++
			continue
		}
		take(status.Source, data)
	}
	return err
}

// Mode says which call Post makes.
type Mode int

// The calls that make a request for a message.
const (
	Isend    Mode = C.MPIGUARD_ISEND
	Issend   Mode = C.MPIGUARD_ISSEND
	Irecv    Mode = C.MPIGUARD_IRECV
	SendInit Mode = C.MPIGUARD_SEND_INIT
	RecvInit Mode = C.MPIGUARD_RECV_INIT
)

// Post makes a request. The caller keeps buf pinned until it is done.
func Post(comm Handle, mode Mode, buf Buffer, peer, tag int) (Request, error) {
	var handle C.mpiguard_handle
	err := check(C.mpiguard_post(comm.c(), C.int(mode), buf.chars(), C.int64_t(buf.Len), C.int(buf.Type), C.int(peer), C.int(tag), &handle))
	return Request{handle: handle, receives: C.char(flag(mode == Irecv || mode == RecvInit)), remainder: C.char(buf.Type.Size() - 1)}, err
}
