// Package checkpoint saves arrays that are spread over the ranks, and a few
// single values, in one file that any number of ranks can load.
//
// Every call is collective, and fails on all ranks alike. Errors go to the
// handler of file.SetDefaultErrhandler, which by default returns them. The file
// must be on a file system that all ranks share. It is written through the
// system and not through MPI, so it works in a job that has lost ranks.
package checkpoint

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"unsafe"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/internal/audit"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

// ErrDamaged is the class of a file that is there but cannot be trusted: cut
// short, changed, of another kind, or of a newer version. A missing file is
// fs.ErrNotExist, and never this.
var ErrDamaged = errhandler.NewClass("unusable checkpoint")

// Item is something to save or load. All ranks list the same items in the same order.
type Item struct {
	name   string
	buf    native.Buffer
	single bool
}

// Array is this rank's part of an array, which is all ranks' parts in rank order. Local; no MPI call.
func Array[T comm.Elem](name string, part []T) Item {
	return Item{name: name, buf: native.BufferOf(part)}
}

// Value is one value, such as the step. Rank 0's is saved, and every rank loads it. Local; no MPI call.
func Value[T comm.Elem](name string, value *T) Item {
	return Item{name, native.Buffer{Ptr: unsafe.Pointer(value), Len: 1, Type: native.TypeOf[T]()}, true}
}

// session is one collective call.
type session struct {
	*core.Base
	path  string
	items []Item
}

func collective(c *comm.Comm, op *call.Op, path string, items []Item, work func(*session) error) error {
	err := (*core.Object[*comm.Comm])(c).Try(op.Over(1<<30), func(b *core.Base) error {
		if err := b.Announce(&audit.Signature{Op: op}); err != nil {
			return err
		}
		s := &session{b, path, items}
		if err := s.settle(cmp.Or(s.checkItems(), s.compareItems())); err != nil {
			return err
		}
		return work(s)
	})
	if core.IsLoss(err) {
		return core.Label(op.Name, path, err) // It is for ulfm.Run, whatever the handler.
	}
	return core.FamilyOf[*file.File]().Fail(op.Name, path, err)
}

// settle gives every rank the same outcome. After a death it only passes that on.
func (s *session) settle(local error) error {
	if s.NoteFailure(local); core.IsLoss(local) {
		return local
	}
	return s.Settle(s.Handle, local)
}

func (s *session) checkItems() error {
	if len(s.items) > maxItems {
		return core.Refuse(errhandler.ErrArg, "%d items are more than %d", len(s.items), maxItems)
	}
	names := map[string]bool{}
	for i, item := range s.items {
		switch {
		case item.name == "" || len(item.name) > maxName:
			return core.Refuse(errhandler.ErrArg, "the name of item %d must have 1 to %d bytes", i, maxName)
		case names[item.name]:
			return core.Refuse(errhandler.ErrArg, "%q is listed twice", item.name)
		case item.single && item.buf.Ptr == nil:
			return core.Refuse(errhandler.ErrArg, "the pointer of %q is nil", item.name)
		}
		names[item.name] = true
	}
	return nil
}

func (s *session) compareItems() error {
	var list []byte
	for _, item := range s.items {
		list = fmt.Appendf(list, "%q %v %v\n", item.name, item.buf.Type, item.single)
	}
	mine := [...]uint32{uint32(len(s.items)), crc32.ChecksumIEEE(list)}
	first := mine
	if err := native.Broadcast(s.Handle, first[:], 0); err != nil || first == mine {
		return err
	}
	return core.Refuse(errhandler.ErrNotSame, "the names, types or order of the items differ from the first rank's")
}

// share is where this rank's part of an item lies, in elements.
type share struct{ start, total int64 }

func (s *session) shares() ([]share, error) {
	totals := make([]int64, len(s.items))
	for i, item := range s.items {
		totals[i] = int64(item.buf.Len)
	}
	ends := slices.Clone(totals)
	scan := native.Combining(ends, native.Sum)
	scan.Pattern = native.Scan
	if err := scan.Run(s.Handle); err != nil {
		return nil, err
	}
	if err := native.Combining(totals, native.Sum).Run(s.Handle); err != nil {
		return nil, err
	}
	shares := make([]share, len(s.items))
	for i, item := range s.items {
		if shares[i] = (share{ends[i] - int64(item.buf.Len), totals[i]}); item.single {
			shares[i] = share{0, 1}
		}
	}
	return shares, nil
}
