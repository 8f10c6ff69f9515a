package audit

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/hang"
	"github.com/mpiguard/mpiguard/internal/native"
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

// Mix adds a word to a digest.
func Mix(digest, word uint64) uint64 {
	digest = (digest ^ word) * 0x9e3779b97f4a7c15
	return digest ^ digest>>29
}

// Fold adds the signature to a digest.
func (s *Signature) Fold(digest uint64) uint64 {
	digest = Mix(digest, uint64(s.Op.Code)<<32|uint64(s.Root)<<8|uint64(s.Reduction)<<4|uint64(s.Type))
	return Mix(digest, uint64(s.Count))
}

const (
	rankBits  = 23
	valueMask = 1<<(62-rankBits) - 1
	hashedBit = (valueMask + 1) / 2
)

// Hashed turns the digest of a list into a Count.
func Hashed(digest uint64) int { return int(digest&valueMask | hashedBit) }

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
	{"type", func(v int64) string { return native.Type(v).String() }},
}

// Comparison finds each field's highest and lowest value, and a rank that has it.
// It is nonblocking, so that it matches whichever collective the other ranks make.
type Comparison struct {
	Request native.Request

	comm    native.Handle
	members []int32
	mine    [len(fields)]int64
	// extremes holds the highest values, the negated lowest, and whether any call is nonblocking.
	extremes []int64
	pinner   runtime.Pinner
}

// Compare starts the comparison on comm, whose members have the given world ranks.
func (s *Signature) Compare(comm native.Handle, rank int, members []int32, blocking bool) (*Comparison, error) {
	c := &Comparison{comm: comm, members: members, extremes: make([]int64, 2*len(fields)+1)}
	c.mine = [...]int64{int64(s.Op.Code), int64(s.Root), int64(s.Reduction), int64(s.Count) & valueMask, int64(s.Type)}
	for i, value := range c.mine {
		c.extremes[i] = value<<rankBits | int64(rank)
		c.extremes[len(fields)+i] = -c.extremes[i]
	}
	if !blocking {
		c.extremes[2*len(fields)] = 1
	}
	c.pinner.Pin(&c.extremes[0])
	var err error
	if c.Request, err = native.Combining(c.extremes, native.Max).Post(comm); err != nil {
		c.pinner.Unpin()
	}
	return c, err
}

// AllBlocking tells whether no rank has started the collective itself.
func (c *Comparison) AllBlocking() bool { return c.extremes[2*len(fields)] == 0 }

// Verdict waits for the comparison. It gives the same answer on every rank.
func (c *Comparison) Verdict() error {
	err := c.Request.Wait()
	c.pinner.Unpin()
	if err != nil {
		return err
	}
	for i, field := range fields {
		highest, lowest := c.extremes[i], -c.extremes[len(fields)+i]
		if highest>>rankBits == lowest>>rankBits {
			continue
		}
		holders := map[int64][]int{}
		for _, extreme := range []int64{lowest, highest} {
			holders[extreme>>rankBits] = []int{int(c.members[extreme&(1<<rankBits-1)])}
		}
		if c.AllBlocking() {
			if holders, err = c.holdersOf(i); err != nil {
				return err
			}
		}
		return notSame(field.name, field.show, holders)
	}
	return nil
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

func notSame(field string, show func(int64) string, holders map[int64][]int) error {
	var parts []string
	var ranks []int
	for _, value := range slices.Sorted(maps.Keys(holders)) {
		if ranks = append(ranks, holders[value]...); len(parts) < valuesShown {
			parts = append(parts, fmt.Sprintf("%s on %v", show(value), hang.RanksOf(holders[value]...)))
		}
	}
	if len(holders) > valuesShown {
		parts = append(parts, fmt.Sprintf("and %d more values", len(holders)-valuesShown))
	}
	slices.Sort(ranks)
	cause := fmt.Errorf("the %s is %s", field, strings.Join(parts, "; "))
	return &errhandler.Error{Class: errhandler.ErrNotSame, Rank: ranks[0], Ranks: ranks, Err: cause}
}
