package audit

import (
	"cmp"
	"errors"
	"hash/maphash"
	"unsafe"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

var sumSeed = maphash.MakeSeed()

// BufferChecksum tells whether a buffer has changed.
type BufferChecksum struct {
	buf native.Buffer
	sum uint64
}

// ChecksumOf notes what buf holds now.
func ChecksumOf(buf native.Buffer) BufferChecksum {
	return BufferChecksum{buf, maphash.Bytes(sumSeed, buf.Bytes())}
}

// Verify fails with ErrBuffer.
func (s BufferChecksum) Verify() error {
	if ChecksumOf(s.buf).sum != s.sum {
		return &errhandler.Error{Class: errhandler.ErrBuffer, Err: errors.New("its buffer was written before it was complete")}
	}
	return nil
}

// Watch finds writes to the buffers of a request, for check=strict. The library
// writes to a stand-in, so any change to the user's memory is the user's. Nil watches nothing.
type Watch struct {
	use       Use
	shadow    native.Buffer
	checksums [2]BufferChecksum
}

// NewWatch also returns the buffer that the library is to write to.
func NewWatch(use Use) (*Watch, native.Buffer) {
	room := make([]complex128, use.Writes.Size()/16+1)
	w := &Watch{use: use, shadow: native.Buffer{Ptr: unsafe.Pointer(&room[0]), Len: use.Writes.Len, Type: use.Writes.Type}}
	w.Begin()
	return w, w.shadow
}

// Shadow returns the buffer that the library is to write to.
func (w *Watch) Shadow() native.Buffer { return w.shadow }

// Begin notes what the user's buffers hold. It comes before each further round of a persistent request.
func (w *Watch) Begin() {
	if w != nil {
		copy(w.shadow.Bytes(), w.use.Writes.Bytes())
		w.checksums = [...]BufferChecksum{ChecksumOf(w.use.Reads), ChecksumOf(w.use.Writes)}
	}
}

// End gives the user what the library has written.
func (w *Watch) End() error {
	if w == nil {
		return nil
	}
	err := cmp.Or(w.checksums[0].Verify(), w.checksums[1].Verify())
	copy(w.use.Writes.Bytes(), w.shadow.Bytes())
	return err
}
