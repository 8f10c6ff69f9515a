package straggler

// Whom is what a call waits for: a kind in the top bits, and below it a rank or a group.
type Whom uint32

// These are the kinds of Whom.
const (
	Nobody    Whom = iota << kindShift
	kindNamed      // a rank that the call has named
	kindFirst      // the rank that has answered a receive from any
	kindGroup      // the members of a collective
	// AnyRank is a receive from any rank that has not been answered, and Unknown a wait for requests of which we do not know the last.
	AnyRank
	Unknown

	kindShift = 29
	idMask    = 1<<kindShift - 1
)

// Named stands for a world rank.
func Named(rank int) Whom { return kindNamed | Whom(rank)&idMask }

// First stands for the world rank that has answered a receive from any.
func First(rank int) Whom { return kindFirst | Whom(rank)&idMask }

// Group stands for the members of the object with that ID.
func Group(id uint64) Whom { return kindGroup | Whom(id*0x9e3779b97f4a7c15>>(64-kindShift)) }

func (w Whom) kind() Whom { return w &^ idMask }
func (w Whom) rank() int  { return int(w & idMask) }

// Peer returns the world rank, if w stands for one.
func (w Whom) Peer() (rank int, isRank bool) {
	return w.rank(), w.kind() == kindNamed || w.kind() == kindFirst
}

// IsGroup tells whether w stands for the members of a collective.
func (w Whom) IsGroup() bool { return w.kind() == kindGroup }

func (w Whom) takesAny() bool { return w.kind() == kindFirst || w.kind() == AnyRank }
