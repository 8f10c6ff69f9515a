package audit

import (
	"cmp"
	"errors"
	"hash/maphash"
	"unsafe"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/native"
)

var sumSeed = maphash.MakeSeed()

// Seal tells whether a buffer has changed.
type Seal struct {
	buf native.Buffer
	sum uint64
}

// SealOf notes what buf holds now.
func SealOf(buf native.Buffer) Seal { return Seal{buf, maphash.Bytes(sumSeed, buf.Bytes())} }

// Verify fails with ErrBuffer.
func (s Seal) Verify() error {
	if SealOf(s.buf).sum != s.sum {
		return &errhandler.Error{Class: errhandler.ErrBuffer, Err: errors.New("its buffer was written before it was complete")}
	}
	return nil
}

// Watch finds writes to the buffers of a request, for check=strict. The library
// writes to a stand-in, so any change to the user's memory is the user's. Nil watches nothing.
type Watch struct {
	use     Use
	standIn native.Buffer
	seals   [2]Seal
}

// NewWatch also returns the buffer that the library is to write to.
func NewWatch(use Use) (*Watch, native.Buffer) {
	room := make([]complex128, use.Writes.Size()/16+1)
	w := &Watch{use: use, standIn: native.Buffer{Ptr: unsafe.Pointer(&room[0]), Len: use.Writes.Len, Type: use.Writes.Type}}
	w.Begin()
	return w, w.standIn
}

// StandIn returns that buffer again.
func (w *Watch) StandIn() native.Buffer { return w.standIn }

// Begin comes before each further round.
func (w *Watch) Begin() {
	if w != nil {
		copy(w.standIn.Bytes(), w.use.Writes.Bytes())
		w.seals = [...]Seal{SealOf(w.use.Reads), SealOf(w.use.Writes)}
	}
}

// End gives the user what the library has written.
func (w *Watch) End() error {
	if w == nil {
		return nil
	}
	err := cmp.Or(w.seals[0].Verify(), w.seals[1].Verify())
	copy(w.use.Writes.Bytes(), w.standIn.Bytes())
	return err
}
