// Package call names the calls of the library, and keeps each object's record
// of those in progress and of the last few.
package call

import (
	"hash/crc32"

	"github.com/mpiguard/mpiguard/internal/calls/interpose"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
)

// Role says what a call can wait for.
type Role uint8

// The roles.
const (
	Local      Role = iota // nothing, and it does not count as progress
	Sends                  // a receive on its peer
	Receives               // a send on its peer
	Targets                // its peer's window
	Transfers              // a disk
	Collective             // every member
	Closes                 // every member, as the object's last collective
)

// Op is a kind of call.
type Op struct {
	Name string
	Role Role
	// Code is equal in all programs, whichever packages they link.
	Code uint32
	// Kind is equal to that of the same call from C.
	Kind uint32
	// Long says that a long send is under way beside the call.
	Long bool
	// Waits says that a Local call waits for requests.
	Waits bool
	// Agrees says that a failure on one rank is a failure on all.
	Agrees bool
	// Drives says that a Local call starts or tests communication.
	Drives bool
	// Planned says that the call is one of the messages that a halo or a plan exchanges together.
	Planned bool
	// Unlisted says that the flight recorder counts the call, and keeps it out of the list of the last ones.
	Unlisted bool
	// idle says that making the call is no progress.
	idle bool
	bits Call
}

// Call is an Op with its peer and tag, in one word, so that recording it is one
// atomic store.
type Call uint64

// From the top, a Call has two flags for its Slot, the op's number, the peer and the tag.
const (
	activeBit Call = 1 << 63
	seenBit   Call = 1 << 62
	opShift        = 54
	opMask         = 1<<8 - 1
	peerShift      = 32
	peerMask       = 1<<22 - 1
	// The upper half of the numbers is the collectives'.
	firstCollective = 1 << 7
)

// ops is filled while packages initialize. Entry 0 stands for an unused slot.
var (
	ops                    [opMask + 1]Op
	lastOther, collectives Call
)

// Define makes an Op. Call it from a package-level variable.
func Define(name string, role Role) *Op {
	var number Call
	if role >= Collective {
		number = firstCollective + collectives
		collectives++
	} else {
		lastOther++
		number = lastOther
	}
	if max(collectives, lastOther) >= firstCollective {
		panic("mpiguard: there are too many kinds of call")
	}
	ops[number] = Op{Name: name, Role: role, Code: crc32.ChecksumIEEE([]byte(name)), Kind: interpose.KindOf(name), idle: role == Local, bits: number << opShift}
	return &ops[number]
}

// WithLongSend marks the op as Long.
func (op *Op) WithLongSend() *Op {
	op.Long = true
	return op
}

// WithoutProgress marks an op that a rank can repeat for ever without communicating.
func (op *Op) WithoutProgress() *Op {
	op.idle = true
	return op
}

// Waiting marks the op as one that Waits.
func (op *Op) Waiting() *Op {
	op.Waits = true
	return op
}

// Agreeing marks the op as one that Agrees.
func (op *Op) Agreeing() *Op {
	op.Agrees = true
	return op
}

// Driving marks the op as one that Drives.
func (op *Op) Driving() *Op {
	op.Drives = true
	return op
}

// InPlan marks the op as Planned.
func (op *Op) InPlan() *Op {
	op.Planned = true
	return op
}

// WithoutListing marks the op as Unlisted.
func (op *Op) WithoutListing() *Op {
	op.Unlisted = true
	return op
}

// Communicates tells whether the op has to do with other ranks or a disk.
func (op *Op) Communicates() bool { return op.Role != Local || op.Waits || op.Drives }

// Defined lists the program's ops.
func Defined() (defined []*Op) {
	for i := range ops {
		if ops[i].Name != "" {
			defined = append(defined, &ops[i])
		}
	}
	return defined
}

// NameOf returns the name of the Op with the given Code.
func NameOf(code uint32) string {
	for _, op := range ops {
		if op.Code == code {
			return op.Name
		}
	}
	return "an unknown call"
}

// Plain is a call of op that has no peer.
func (op *Op) Plain() Call { return op.With(native.ProcNull, 0) }

// LongCollective is the number of elements from which a rank's own share of a
// collective may take a noticeable time.
const LongCollective = 1 << 20

// Over is a collective call of op over so many elements.
func (op *Op) Over(elements int) Call {
	return op.With(native.ProcNull, min(elements/LongCollective, 1))
}

// With is a call of op with a peer and a tag.
func (op *Op) With(peer, tag int) Call {
	return op.bits | Call(peer&peerMask)<<peerShift | Call(uint32(tag))
}

// Op returns the kind of call.
func (c Call) Op() *Op { return &ops[c.Number()] }

// Number is the same for all calls of an Op, within one process.
func (c Call) Number() uint8 { return uint8(c >> opShift) }

// IsCollective tells whether the call's role is Collective or Closes.
func (c Call) IsCollective() bool { return c&(firstCollective<<opShift) != 0 }

// Peer returns the peer's rank in the object, AnySource or ProcNull.
func (c Call) Peer() int {
	peer := int(c >> peerShift & peerMask)
	switch peer {
	case native.AnySource & peerMask:
		return native.AnySource
	case native.ProcNull & peerMask:
		return native.ProcNull
	default:
		return peer
	}
}

// Tag returns the tag, or AnyTag.
func (c Call) Tag() int { return int(int32(c)) }

// Active is the word that a Record holds while c is in progress.
func (c Call) Active() uint64 { return uint64(c | activeBit) }

// Activity describes the call for a hang report, and gives its peer's rank in the object.
func (c Call) Activity() (activity hang.Activity, peer int) {
	op := c.Op()
	kinds := [...]hang.Kind{
		Local: hang.Busy, Sends: hang.Send, Receives: hang.Receive, Targets: hang.Access,
		Transfers: hang.Busy, Collective: hang.Collective, Closes: hang.Collective,
	}
	activity = hang.Activity{Kind: kinds[op.Role], Op: op.Name, Closing: op.Role == Closes, Long: op.Long, Planned: op.Planned}
	if c.IsCollective() {
		activity.Long = c.Tag() != 0
	} else {
		activity.Tag = max(c.Tag(), hang.Any)
	}
	return activity, max(c.Peer(), hang.Any)
}

// String words the call, as in "Recv from 0, tag 7".
func (c Call) String() string {
	if c.Peer() == native.ProcNull {
		return c.Op().Name
	}
	activity, peer := c.Activity()
	return activity.Describe(hang.PeerName(peer))
}
