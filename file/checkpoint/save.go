package checkpoint

import (
	"cmp"
	"encoding/binary"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
	"github.com/mpiguard/mpiguard/internal/storage/codec"
	"github.com/mpiguard/mpiguard/internal/storage/item"
)

var opSave = call.Define("checkpoint.Save", call.Collective).Agreeing()

// Save writes the items to path+".partial", syncs that, and renames it to path.
// A failure or a death at any moment leaves the previous checkpoint whole, and of
// two Saves at once, one whole wins. It copies the arrays a small piece at a time.
// If the ranks differ in a single value, or in their collectives so far, Save is
// ErrNotSame and the previous checkpoint stays. Collective; MPI has no such call.
func Save(c *comm.Comm, path string, items ...Item) error {
	return collective(c, opSave, path, items, (*session).save)
}

func (s *session) save() error {
	if err := s.shareError(s.takeValues()); err != nil {
		return err
	}
	layout, err := s.layOut()
	if err != nil {
		return err
	}
	file := &sharedFile{target: followLinks(s.path), notesSaved: true}
	// Once the first rank has written its values, it has their checksums at no further cost.
	return s.writeTo(file, layout, func() error {
		return s.compareSingles(func(i int) summary { return summary{layout[i].Bytes(), layout[i].Checksum} })
	})
}

// layOut gives each part its place in its item, and each item its place in the file.
func (s *session) layOut() ([]checkpointfile.Item, error) {
	if err := s.locate(); err != nil {
		return nil, err
	}
	layout, err := s.describe()
	checkpointfile.LayOut(layout)
	return layout, s.shareError(err)
}

// takeValues encodes the items that are Go values. Only the first rank's Encoded has a length.
func (s *session) takeValues() error {
	for _, p := range s.parts {
		if p.Encoding == nil && p.Form != item.Value {
			continue
		}
		if err := p.takeContent(s.Rank); err != nil {
			return aboutItem(p.Name, err)
		}
		if p.Form == item.PerRank || p.Form == item.Encoded && s.Rank == 0 {
			p.length = int64(p.data.Len())
		}
	}
	return nil
}

// describe lists the items as they will be stored. It refuses a value that this rank could not load.
func (s *session) describe() (layout []checkpointfile.Item, err error) {
	for _, p := range s.parts {
		entry := checkpointfile.Item{Name: p.Name, Element: p.element, Length: p.total, Single: p.IsReplicated(), Shape: p.Block.Shape}
		switch p.Form {
		case item.Encoded:
			err = cmp.Or(err, aboutItem(p.Name, core.CheckValueLimit(int(p.total))))
		case item.PerRank:
			err = cmp.Or(err, aboutItem(p.Name, core.CheckValueLimit(int(p.length))))
			entry.Length, entry.Shape = int64(s.Size)*lengthBytes+p.total, []int{s.Size}
		}
		layout = append(layout, entry)
	}
	return layout, err
}

// run is bytes that follow each other in the file, from start within their item.
type run struct {
	start int64
	data  codec.Parts
}

// runsOf lists what this rank writes of a part. A Block's one run gets its data from other ranks.
func (s *session) runsOf(p *part) []run {
	switch {
	case p.Form == item.Block:
		start, _ := s.blockShare(p)
		return []run{{start: start}}
	case p.Form == item.PerRank:
		length := binary.LittleEndian.AppendUint64(nil, uint64(p.length))
		return []run{{int64(s.Rank) * lengthBytes, codec.Parts{length}}, {int64(s.Size)*lengthBytes + p.start, p.data}}
	case !p.IsReplicated():
		return []run{{p.start * p.element.Bytes, codec.Parts{p.memory}}}
	case s.Rank == 0:
		return []run{{0, p.data}}
	}
	return nil
}

// store is where one checkpoint goes: a file that all ranks share, or the hosts' own folders.
type store interface {
	// write puts this rank's parts where no Load looks yet. It is collective, and fails on all ranks alike.
	write(s *session, layout []checkpointfile.Item) error
	// commit does this rank's share of making them the checkpoint. It is local.
	commit(s *session, layout []checkpointfile.Item) error
	// close follows in any case, and is told the outcome.
	close(s *session, failure error)
}

// writeTo stores the checkpoint that layout describes, unless check, which may be nil, then refuses it.
func (s *session) writeTo(to store, layout []checkpointfile.Item, check func() error) (err error) {
	defer func() { to.close(s, err) }()
	if err := to.write(s, layout); err != nil {
		return err
	}
	if check != nil {
		if err := check(); err != nil {
			return err
		}
	}
	return s.shareError(to.commit(s, layout))
}
