package audit

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/hashing"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
)

// Signature is what all ranks must agree on in one collective.
type Signature struct {
	Op        *call.Op
	Root      int
	Reduction native.Op
	Type      native.Type
	// Count is the elements for each rank, or in a v form a hash of all counts.
	Count int
}

// fold adds the signature to a digest.
func (s *Signature) fold(digest uint64) uint64 {
	digest = hashing.Mix(digest, uint64(s.Op.Code^s.Type.Hash())<<32|uint64(s.Root)<<4|uint64(s.Reduction))
	return hashing.Mix(digest, uint64(s.Count))
}

// outline is what a call from C can tell too, of the collective with that number. internal/calls/interpose/call.c has its twin.
func (s *Signature) outline(number uint64) uint64 {
	bytes := s.Count * s.Type.Size()
	if s.Count&hashedBit != 0 {
		bytes = 0
	}
	what := uint64(s.Op.Kind)<<32 | uint64(s.Root)<<4 | uint64(s.Reduction)
	return hashing.Mix(hashing.Mix(hashing.Mix(0, number), what), uint64(bytes))
}

const (
	rankBits  = 23
	valueMask = 1<<(62-rankBits) - 1
	hashedBit = (valueMask + 1) / 2
)

// HashOf turns a list into a Count.
func HashOf(numbers []int) int { return int(hashing.Digest(numbers)&valueMask | hashedBit) }

func showCount(count int64) string {
	if count&hashedBit != 0 {
		return fmt.Sprintf("list %04x", uint16(count))
	}
	return fmt.Sprint(count)
}

var fields = [...]struct {
	name string
	show func(value int64) string
}{
	{"call", func(v int64) string { return call.NameOf(uint32(v)) }},
	{"root", func(v int64) string { return fmt.Sprint(v) }},
	{"operation", func(v int64) string { return native.Op(v).String() }},
	{"count", showCount},
	{"type", func(v int64) string { return native.NameOfHash(uint32(v)) }},
}

// Comparison finds each field's highest and lowest value, and a rank that has it.
// It is nonblocking, so that it matches whichever collective the other ranks make.
type Comparison struct {
	comm    native.Handle
	members []int32
	mine    [len(fields)]int64
	// extremes holds the highest values, the negated lowest, and whether any call is nonblocking.
	extremes []int64
	// imbalance is the sum over the ranks, in a nonblocking v form.
	imbalance []uint64
	exchanges []*native.Combination
}

// Compare starts the comparison on comm, whose members have the given world ranks.
func (s *Signature) Compare(comm native.Handle, rank int, members []int32, blocking bool) *Comparison {
	c := &Comparison{comm: comm, members: members, extremes: make([]int64, 2*len(fields)+1)}
	c.mine = [...]int64{int64(s.Op.Code), int64(s.Root), int64(s.Reduction), int64(s.Count) & valueMask, int64(s.Type.Hash())}
	for i, value := range c.mine {
		c.extremes[i] = value<<rankBits | int64(rank)
		c.extremes[len(fields)+i] = -c.extremes[i]
	}
	if !blocking {
		c.extremes[2*len(fields)] = 1
	}
	c.exchanges = append(c.exchanges, native.BeginCombine(comm, c.extremes, native.Max))
	return c
}

func (c *Comparison) addBalance(imbalance uint64) {
	c.imbalance = []uint64{imbalance}
	c.exchanges = append(c.exchanges, native.BeginCombine(c.comm, c.imbalance, native.Sum))
}

// allBlocking tells whether no rank has started the collective itself.
func (c *Comparison) allBlocking() bool { return c.extremes[2*len(fields)] == 0 }

// Advance takes the steps, and tells whether Result would return at once.
func (c *Comparison) Advance(steps native.Steps) bool {
	if !c.exchanges[0].Advance(steps) {
		return false
	}
	return c.imbalance == nil || c.differingField() >= 0 || c.exchanges[1].Advance(steps)
}

// Abandon is for a comparison whose result nobody will take.
func (c *Comparison) Abandon() {
	for _, exchange := range c.exchanges {
		exchange.Abandon()
	}
}

func (c *Comparison) differingField() int {
	for i := range fields {
		if c.extremes[i]>>rankBits != -c.extremes[len(fields)+i]>>rankBits {
			return i
		}
	}
	return -1
}

// Result waits for the comparison. It gives the same answer on every rank.
func (c *Comparison) Result() error {
	err := c.exchanges[0].Wait()
	field := c.differingField()
	if err == nil && field >= 0 {
		err = c.difference(field)
	}
	switch {
	case c.imbalance == nil:
	case err != nil:
		c.exchanges[1].Abandon() // A rank in another call has not joined it.
	default:
		err = c.exchanges[1].Wait()
		if err == nil && c.imbalance[0] != 0 {
			err = &errhandler.Error{Class: errhandler.ErrNotSame, Err: errors.New(unbalanced + "; the blocking form of the call names them")}
		}
	}
	return err
}

func (c *Comparison) difference(field int) (err error) {
	holders := map[int64][]int{}
	for _, extreme := range []int64{-c.extremes[len(fields)+field], c.extremes[field]} {
		holders[extreme>>rankBits] = []int{int(c.members[extreme&(1<<rankBits-1)])}
	}
	if c.allBlocking() {
		if holders, err = c.holdersOf(field); err != nil {
			return err
		}
	}
	return notSame(field, holders)
}

func (c *Comparison) holdersOf(field int) (map[int64][]int, error) {
	values, err := native.GatherAll(c.comm, len(c.members), c.mine[field])
	holders := map[int64][]int{}
	for rank, value := range values {
		holders[value] = append(holders[value], int(c.members[rank]))
	}
	return holders, err
}

const valuesShown = 6

func notSame(field int, holders map[int64][]int) error {
	var parts []string
	var ranks []int
	for _, value := range slices.Sorted(maps.Keys(holders)) {
		ranks = append(ranks, holders[value]...)
		if len(parts) < valuesShown {
			parts = append(parts, fmt.Sprintf("%s on %v", fields[field].show(value), hang.RanksOf(holders[value]...)))
		}
	}
	if len(holders) > valuesShown {
		parts = append(parts, fmt.Sprintf("and %d more values", len(holders)-valuesShown))
	}
	slices.Sort(ranks)
	cause := fmt.Errorf("the %s is %s", fields[field].name, strings.Join(parts, "; "))
	return &errhandler.Error{Class: errhandler.ErrNotSame, Rank: ranks[0], Ranks: ranks, Err: cause}
}
