package audit

import (
	"fmt"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/group"
	"github.com/mpiguard/mpiguard/internal/calls/hashing"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// Counts is a number of elements for each rank from First on. Other ranks have none.
type Counts struct {
	First int
	Each  []int
}

// Flows is one rank's counts in a v form. They differ from rank to rank, but
// what one rank sends, another must expect.
type Flows struct {
	Type           native.Type
	Sends, Expects Counts
}

// imbalance is a number whose sum over all ranks is zero if they agree.
func (f *Flows) imbalance(rank int, id, sequence uint64) uint64 {
	var sum uint64
	base := hashing.Mix(id, sequence<<32|uint64(f.Type.Hash()))
	weight := func(from, to int) uint64 { return hashing.Mix(base, uint64(from)<<32|uint64(to)) | 1 }
	for i, count := range f.Sends.Each {
		sum += uint64(count) * weight(rank, f.Sends.First+i)
	}
	for i, count := range f.Expects.Each {
		sum -= uint64(count) * weight(f.Expects.First+i, rank)
	}
	return sum
}

// compare gives all members the first difference. Only if there is one do they exchange a count for each pair.
func (f *Flows) compare(id *group.Identity) error {
	imbalance := []uint64{f.imbalance(id.Rank, 0, 0)}
	if err := native.Combine(id.Handle, imbalance, native.Sum); err != nil || imbalance[0] == 0 {
		return err
	}
	difference, err := f.findDifference(id)
	if err != nil {
		return err
	}
	return id.ShareError(id.Handle, difference)
}

// findDifference exchanges the counts, and returns this rank's first difference.
func (f *Flows) findDifference(id *group.Identity) (difference, err error) {
	type flow struct{ count, element uint32 }
	flows, expected := make([]flow, id.Size), make([]int, id.Size)
	for i, count := range f.Sends.Each {
		flows[f.Sends.First+i] = flow{uint32(count), f.Type.Hash()}
	}
	copy(expected[f.Expects.First:], f.Expects.Each)
	if err := native.Transpose(id.Handle, id.Size, flows); err != nil {
		return nil, err
	}
	for from, sent := range flows {
		differ := func(what, theirs, ours string) error {
			cause := fmt.Errorf("the %s is %v on rank %d, which sends; %v on rank %d, which receives", what, theirs, id.Members[from], ours, id.Members[id.Rank])
			return &errhandler.Error{Class: errhandler.ErrNotSame, Err: cause}
		}
		if int(sent.count) != expected[from] {
			return differ("count", fmt.Sprint(sent.count), fmt.Sprint(expected[from])), nil
		}
		if sent.count > 0 && sent.element != f.Type.Hash() { // MPI does not compare the types of nothing.
			return differ("type", native.NameOfHash(sent.element), f.Type.String()), nil
		}
	}
	return nil, nil
}

const unbalanced = "a sender and its receiver differ in the type or a count"
