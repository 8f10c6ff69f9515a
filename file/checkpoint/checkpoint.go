// Package checkpoint saves arrays that are spread over the ranks, and a few
// single values, in one file that any number of ranks can load. A [Series] saves
// in the background, keeps several generations, and can use each host's own storage.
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

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/internal/calls/boxes"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
	"github.com/mpiguard/mpiguard/internal/storage/codec"
	"github.com/mpiguard/mpiguard/internal/storage/item"
)

// ErrDamaged is the class of a file that is there but cannot be trusted: cut
// short, changed, of another kind, or of a newer version. A missing file is
// fs.ErrNotExist, and never this.
var ErrDamaged = errDamaged()

func errDamaged() errhandler.Class { return checkpointfile.ErrDamaged }

// session is the state of one collective call: the communicator, the path, and this rank's parts of the items.
type session struct {
	*core.Base
	path  string
	parts []*part
	// copied says that the parts hold a snapshot, which the program cannot change.
	copied bool
	// backgroundComm is set once the session may be running beside the program.
	backgroundComm *backgroundComm
}

// part is what this rank has of an item, during one call.
type part struct {
	*item.Spec
	element checkpointfile.Element
	// memory holds length of the item's total elements. Unless they are a block, they start at start.
	memory               []byte
	start, length, total int64
	// data is what Save has taken of a Go value, and summary stands for that on the ranks that do not write it.
	data    codec.Parts
	summary summary
	// trade moves a Block between its memory and the file.
	trade *boxes.Trade
	// keep puts in place an item that Load replaces whole.
	keep func()
}

// collective is the preamble of Save, Load and List. It checks and compares the items, runs work, and raises the failure.
func collective(c *comm.Comm, op *call.Op, path string, items []Item, work func(*session) error) error {
	return raise(op, path, core.ObjectOf(c).TryComposed(op.Over(call.LongCollective), func(b *core.Base) error {
		s := &session{Base: b, path: path}
		if err := s.begin(items, op == opSave); err != nil {
			return err
		}
		defer s.noteBytes(op)
		return work(s)
	}))
}

// noteBytes gives the profile the size of this rank's items. That of an encoded one is known only once it has been taken or read.
func (s *session) noteBytes(op *call.Op) {
	bytes := 0
	for _, p := range s.parts {
		bytes += max(len(p.memory), p.data.Len())
	}
	core.NoteBytesOf(op, bytes)
}

// raise gives a call's failure, if it has one, to the handler.
func raise(op *call.Op, path string, err error) error {
	if core.IsLoss(err) {
		return core.CallError(op.Name, path, err) // It is for ulfm.Run, whatever the handler.
	}
	return core.FamilyOf[*file.File]().Fail(op.Name, path, err)
}

// begin takes the items, and compares the ranks.
func (s *session) begin(items []Item, saving bool) error {
	// This comes first, since our broadcasts could take the message of a stray one.
	if saving {
		if err := s.CompareCollectives(); err != nil {
			return err
		}
	}
	return s.shareError(cmp.Or(s.takeItems(items), s.compareItems()))
}

// shareError gives every rank the same outcome. After a death it only passes that on.
func (s *session) shareError(local error) error {
	s.NoteFailure(local)
	if core.IsLoss(local) {
		return local
	}
	if s.backgroundComm != nil {
		return s.backgroundComm.shareError(local)
	}
	return s.ShareError(s.Handle, local)
}

// onFirstRank runs work on the first rank, and gives all ranks its outcome.
func (s *session) onFirstRank(work func() error) (err error) {
	if s.Rank == 0 {
		err = work()
	}
	return s.shareError(err)
}

func (s *session) takeItems(items []Item) error {
	if len(items) > checkpointfile.MaxItems {
		return core.Refuse(errhandler.ErrArg, "%d items are more than %d", len(items), checkpointfile.MaxItems)
	}
	names := map[string]bool{}
	for i, given := range items {
		p := &part{Spec: given.spec}
		switch {
		case p.Spec == nil || p.Name == "" || len(p.Name) > checkpointfile.MaxName:
			return core.Refuse(errhandler.ErrArg, "the name of item %d must have 1 to %d bytes", i, checkpointfile.MaxName)
		case names[p.Name]:
			return core.Refuse(errhandler.ErrArg, "%q is listed twice", p.Name)
		case p.HasNilPointer:
			return core.Refuse(errhandler.ErrArg, "the pointer of %q is nil", p.Name)
		}
		if err := p.measure(); err != nil {
			return aboutItem(p.Name, err)
		}
		names[p.Name], s.parts = true, append(s.parts, p)
	}
	return nil
}

// aboutItem puts an item's name into an error.
func aboutItem(name string, err error) error {
	if err == nil {
		return nil
	}
	failure := core.CallError("", "", err)
	return core.Refuse(failure.Class, "%q: %w", name, failure.Err)
}

// measure checks an item, and finds its element type and its memory.
func (p *part) measure() error {
	if p.Type.Refused() {
		return core.Refuse(errhandler.ErrType, "%v cannot be an element: use a type without pointers, or Encoded", p.GoType)
	}
	p.element = elementOf(p.Spec)
	if len(p.element.Text) > checkpointfile.MaxText {
		return core.Refuse(errhandler.ErrType, "the description of its type has more than %d bytes", checkpointfile.MaxText)
	}
	if p.Encoding != nil {
		return p.Encoding.Check()
	}
	buf := p.Memory()
	p.memory, p.length = buf.Bytes(), int64(buf.Len)
	if p.Form == item.Block {
		return p.measureBlock()
	}
	return nil
}

// compareItems makes sure that this rank lists the same items as the first. It is collective.
func (s *session) compareItems() error {
	digest := crc32.NewIEEE()
	for _, p := range s.parts {
		_, _ = fmt.Fprintf(digest, "%q %v %d %q %v\n", p.Name, p.Form, p.element.Code, p.element.Fields(), p.Block.Shape)
	}
	mine := [...]uint32{uint32(len(s.parts)), digest.Sum32()}
	first := mine
	err := native.Broadcast(s.Handle, first[:], 0)
	if err != nil || first == mine {
		return err
	}
	return core.Refuse(errhandler.ErrNotSame, "the names, types, shapes or order of the items differ from the first rank's")
}

// locate finds where this rank's part of each item lies in the whole item. It is collective.
func (s *session) locate() error {
	totals := make([]int64, len(s.parts))
	for i, p := range s.parts {
		totals[i] = p.length
	}
	ends := slices.Clone(totals)
	if err := s.sumSoFar(ends); err != nil {
		return err
	}
	if err := native.Combine(s.Handle, totals, native.Sum); err != nil {
		return err
	}
	for i, p := range s.parts {
		p.start, p.total = ends[i]-p.length, totals[i]
		if p.Form == item.Value {
			p.start, p.total = 0, 1
		}
		if p.Form != item.Block {
			continue
		}
		if err := s.shareError(s.planTrade(p)); err != nil {
			return err
		}
	}
	return nil
}

// evenShare returns a rank's part of so many things.
func (s *session) evenShare(total int64, rank int) (start, end int64) {
	size := int64(s.Size)
	edge := func(rank int64) int64 { return total/size*rank + total%size*rank/size }
	return edge(int64(rank)), edge(int64(rank) + 1)
}
