package audit

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/native"
)

// Counts is a number of elements for each rank from First on. Other ranks have none.
type Counts struct {
	First int
	Each  []int32
}

// Flows is one rank's counts in a v form. They differ from rank to rank, but
// what one rank sends, another must expect.
type Flows struct {
	Rank           int
	Sends, Expects Counts
}

// Imbalance is a number whose sum over all ranks is zero if they agree.
func (f Flows) Imbalance(id, sequence uint64) uint64 {
	var sum uint64
	weight := func(from, to int) uint64 { return Mix(Mix(Mix(id, sequence), uint64(from)), uint64(to)) | 1 }
	for i, count := range f.Sends.Each {
		sum += uint64(count) * weight(f.Rank, f.Sends.First+i)
	}
	for i, count := range f.Expects.Each {
		sum -= uint64(count) * weight(f.Expects.First+i, f.Rank)
	}
	return sum
}

// Compare exchanges the counts, and returns this rank's first difference.
func (f Flows) Compare(comm native.Handle, members []int32) (difference, err error) {
	sent, expected := make([]int32, len(members)), make([]int32, len(members))
	copy(sent[f.Sends.First:], f.Sends.Each)
	copy(expected[f.Expects.First:], f.Expects.Each)
	exchange := native.Collective{Pattern: native.Alltoall, Recv: native.BufferOf(sent), Count: 1, InPlace: true}
	if err := exchange.Run(comm); err != nil {
		return nil, err
	}
	for from := range members {
		if sent[from] != expected[from] {
			cause := fmt.Errorf("the count is %d on rank %d, which sends; %d on rank %d, which receives", sent[from], members[from], expected[from], members[f.Rank])
			return &errhandler.Error{Class: errhandler.ErrNotSame, Err: cause}, nil
		}
	}
	return nil, nil
}

const namesShown = 4

var balance struct {
	sync.Mutex
	sum, doubts uint64
	names       []string
}

// Carry books a communicator's imbalance for Settle.
func Carry(imbalance uint64, trust Trust, name string) {
	balance.Lock()
	defer balance.Unlock()
	if balance.sum += imbalance; trust != Exact {
		balance.doubts++
	}
	if name = fmt.Sprintf("%q", name); len(balance.names) < namesShown && !slices.Contains(balance.names, name) {
		balance.names = append(balance.names, name)
	}
}

// settleFlows ends the job if, over all ranks, what was sent is not what was expected.
func settleFlows() {
	balance.Lock()
	defer balance.Unlock()
	totals := []uint64{balance.sum, balance.doubts}
	if native.Combining(totals, native.Sum).Run(private) == nil && totals[0] != 0 && totals[1] == 0 && balance.names != nil {
		disagree(strings.Join(balance.names, " or "), "a sender and its receiver differ in a count of Gatherv, Scatterv or Alltoallv")
	}
}
