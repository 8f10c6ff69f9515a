// Package flight is the flight recorder's file, and what can be read from it: a summary of how a job has ended, a profile and a trace.
// It also has the files by which mpiguard run and the ranks talk. It needs neither cgo nor MPI. docs/formats.md describes the format.
package flight

import (
	"encoding/binary"
	"fmt"
	"net/url"
	"strings"
	"time"
	"unsafe"

	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/exit"
)

// The format's constants.
const (
	Magic   = "MPIGFLT\x00"
	Version = 3
	// Calls is how many a rank keeps.
	Calls       = 1024
	RegionBytes = bytesBeforeTotals + totalsBytes
	// Heartbeat is how often a live rank shows that it is.
	Heartbeat = 100 * time.Millisecond
	// NoPeer and AnyPeer stand in for a world rank, and AnyTag for a tag.
	NoPeer  = -2
	AnyPeer = -1
	AnyTag  = -1

	headerBytes = 4096
	// Earlier versions have no more than this of a region.
	bytesBeforeTotals, firstWithTotals = 128 << 10, 3
	textBytes                          = bytesBeforeTotals - headerBytes - Calls*unsafe.Sizeof(Call{})
)

// Region is one rank's part of its host's file.
type Region struct {
	Header
	Ring [Calls]Call
	// Texts holds strings, each behind its length in two bytes. Offset 0 is the empty one.
	Texts  [textBytes]byte
	Totals paddedTotals
}

// State is where a rank is in its life.
type State uint8

// The states.
const (
	Running  State = iota
	Finished       // it has passed Finalize
	Failed         // it is ending the job for a failure of its own
	Joining        // it is ending the job for a failure that many ranks see
	Dying          // it is ending alone, under ULFM
)

// Flags are facts about a rank.
type Flags uint32

// The flags.
const (
	Tolerant      Flags = 1 << iota // the job runs under ULFM
	AskedToStop                     // the rank has had INT, TERM or HUP
	AwaitsForeign                   // it has reached MPI_Finalize, which waits for the foreign ranks
)

// Header describes the rank. Its times are nanoseconds since Started.
type Header struct {
	Magic           [len(Magic)]byte
	Version         uint32
	Rank, Size, PID int32
	// Started is in nanoseconds since 1970, by the host's clock. Adding Skew gives rank 0's, or a little less.
	Started, Skew int64
	Alive, Ended  int64
	State         State
	// Reason says why it ends, once it is Failed, Joining or Dying.
	Reason exit.Reason
	// Journalled says that a journal counts the tries of Task.
	Journalled bool
	_          byte
	Status     int32
	// Forgiven counts the deaths that the rank knows the job to have got over.
	Forgiven uint32
	Flags    Flags
	Host     [252]byte
	// Launcher is the id of the launcher's process, if that is on this host.
	Launcher int32
	// Report is who has ended the rank, and its report. It is for people to read.
	Report [headerBytes - 336]byte
	// Task is one more than the index of the task of tasks.Map that the rank is running, or 0.
	Task int64
}

// Kind says what a call waits for.
type Kind uint8

// The kinds of call.
const (
	Other Kind = iota
	Message
	Collective
	Wait // for requests, of which the last to complete gives the peer and tag
)

// Call is one entry of the ring.
type Call struct {
	// Number counts from 1, and is 0 while the entry is being written.
	Number uint64
	// End is 0 until the call returns.
	Start, End, Bytes int64
	// ID is the object's, and Turn which of its collectives this is.
	ID        uint64
	Turn      uint32
	Peer, Tag int32
	// These are offsets in Texts.
	Name, Object, Line uint16
	Kind               Kind
	// Listens is 1 for a listener's call, which holds nobody up.
	Listens uint8
	_       [4]byte
}

func (c *Call) listens() bool { return c.Listens != 0 }

// This compiles only while a Region has its size.
var _ = [1]bool{unsafe.Sizeof(Region{}) - RegionBytes: true}

// Text returns the string at an offset, or "" if the region is damaged.
func (r *Region) Text(offset uint16) string { return string(r.text(offset)) }

// LongestText bounds each of them.
const LongestText = 1000

func (r *Region) text(offset uint16) []byte {
	if int(offset)+2 > len(r.Texts) {
		return nil
	}
	rest := r.Texts[offset+2:]
	return rest[:min(int(binary.LittleEndian.Uint16(r.Texts[offset:])), len(rest), LongestText)]
}

func (h *Header) length() int {
	if h.Version < firstWithTotals {
		return bytesBeforeTotals
	}
	return RegionBytes
}

func (h *Header) host() string { return report.OneLine(beforeZero(h.Host[:])) }

func beforeZero(text []byte) string {
	before, _, _ := strings.Cut(string(text), "\x00")
	return before
}

// The names of a host's files are prefix, the job, a dash, the host and a suffix.
const (
	prefix = "flight-"
	// CallsSuffix ends the name of the regions' file, and EndsSuffix that of the list of ranks that have ended badly.
	CallsSuffix = ".calls"
	EndsSuffix  = ".ends"
)

// NewJob names a job so that later ones sort later.
func NewJob(started time.Time, pid int) string {
	return fmt.Sprintf("%s.%d", started.UTC().Format("20060102T150405.000000"), pid)
}

// Stem returns the name of a host's files, without a suffix.
func Stem(job, host string) string { return prefix + job + "-" + url.PathEscape(host) }
