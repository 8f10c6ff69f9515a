package core

import (
	"github.com/mpiguard/mpiguard/internal/audit"
)

// Join counts a collective that has passed our checks, and returns its number.
func (b *Base) Join() uint64 {
	b.entered++
	return b.entered
}

// Announce is Join for a blocking collective on a communicator. With check=on
// it first compares the signature with the other ranks'.
func (b *Base) Announce(s *audit.Signature) error {
	if Comparing() {
		return b.compareAndJoin(s)
	}
	b.Sign(s)
	return nil
}

// Sign is Announce with check=off.
func (b *Base) Sign(s *audit.Signature) {
	b.digest = s.Fold(b.digest)
	b.entered++
}

func (b *Base) compareAndJoin(s *audit.Signature) error {
	comparison, err := s.Compare(b.Handle, b.Rank, b.Members, true)
	if err != nil {
		return err
	}
	if err = comparison.Verdict(); err == nil {
		b.Join()
	} else if !comparison.AllBlocking() {
		b.Break()
	}
	return err
}

// Balance follows Announce in a v form. With check=on it compares what each rank
// sends with what its receiver expects; otherwise Finalize compares their sums.
func (b *Base) Balance(flows audit.Flows) error {
	if !Comparing() {
		b.imbalance += flows.Imbalance(b.ID, b.entered)
		return nil
	}
	difference, err := flows.Compare(b.Handle, b.Members)
	if err != nil {
		return err
	}
	return b.Settle(b.Handle, difference)
}

// AnnounceLater is Announce for a nonblocking collective, whose caller takes
// the verdict when the comparison, if there is one, is done.
func (b *Base) AnnounceLater(s *audit.Signature) (sequence uint64, comparison *audit.Comparison, err error) {
	if !Comparing() {
		b.digest = s.Fold(b.digest)
	} else if comparison, err = s.Compare(b.Handle, b.Rank, b.Members, false); err != nil {
		return 0, nil, err
	}
	return b.Join(), comparison, nil
}

// Checking tells whether check is on.
func Checking() bool { return config.Check }

// Comparing tells whether each call is compared with the other ranks'.
func Comparing() bool { return config.Check && config.Peers }
