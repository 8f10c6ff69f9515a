package flight

import (
	"encoding/binary"
	"unsafe"

	"github.com/mpiguard/mpiguard/internal/diagnosis/straggler"
)

// The bounds of a rank's totals.
const (
	// RowsWithCallers is how many of the first rows tell a line's callers apart. Lines is how many follow, which do not.
	RowsWithCallers = 255
	Lines           = 512
	// OverflowRow has the calls of all further lines.
	OverflowRow = 0
	// OpenCalls is how many calls in progress show in the totals before they end.
	OpenCalls = 64

	totalsBytes = 64 << 10
)

// Totals covers a rank's whole run. Its times are nanoseconds since the region's start.
type Totals struct {
	// Latest is the last moment that is accounted for.
	Latest int64
	// Step is the program's, and Tasks the count of tasks.Map.
	Step, Tasks Counter
	// SavedAt is the time of the last checkpoint, or 0. SavedStep is the step that was done by then.
	SavedAt, SavedStep int64
	_                  [24]byte
	Open               [OpenCalls]OpenCall
	History            straggler.History
	Rows               [1 + RowsWithCallers + Lines]Row
}

// paddedTotals ends in a word that the host's writers use.
type paddedTotals struct {
	Totals
	_ [totalsBytes - unsafe.Sizeof(Totals{})]byte
}

// Counter is how far a rank has come. It had come to Done at the time At, which is 0 if it has never said, and to From at Since.
type Counter struct{ Done, Total, At, From, Since int64 }

// Row sums up the calls of one name from one place.
type Row struct {
	// Count includes the calls in progress.
	Count, Bytes int64
	// Time is in MPI. Calls that overlap divide it among them, and a listener's is in Listening instead.
	Time, Listening int64
	// Before is the time outside MPI that has led up to the calls.
	Before int64
	// These are offsets in Texts. Stack is a list of frames, and Line words it for the ring.
	Name, Line, Stack uint16
	_                 uint16
}

// OpenCall is a call in progress, as of the last heartbeat. The entry is unused while Start is 0.
type OpenCall struct {
	// Time is the part that its row lacks so far.
	Start, Time int64
	Whom        straggler.Whom
	Row         uint16
	// Listens is 1 for a listener's call.
	Listens uint16
}

// AddCalls adds the time of so many calls, up to end, to their row and to the history.
func (t *Totals) AddCalls(c OpenCall, end int64, calls uint32) {
	if c.Listens != 0 {
		t.Rows[c.Row].Listening += c.Time
		return
	}
	t.Rows[c.Row].Time += c.Time
	t.History.Add(c.Start, end, c.Time, c.Whom, calls)
}

// Frame is one place of a stack. That of a foreign library has no file.
type Frame struct {
	Function, File string
	Line           int
}

const frameBytes = 8

// AppendFrame adds a frame to a row's stack, innermost first, given the offsets of its texts.
func AppendFrame(stack []byte, function, file uint16, line int) []byte {
	stack = binary.LittleEndian.AppendUint16(stack, function)
	stack = binary.LittleEndian.AppendUint16(stack, file)
	return binary.LittleEndian.AppendUint32(stack, uint32(line))
}

// DeepestStack is the most frames that a row has.
const DeepestStack = 6

// appendFrames gives each text through intern.
func (r *Region) appendFrames(frames []Frame, row *Row, intern func([]byte) string) []Frame {
	stack := r.text(row.Stack)
	for stack = stack[:min(len(stack), DeepestStack*frameBytes)]; len(stack) >= frameBytes; stack = stack[frameBytes:] {
		function, file := r.text(binary.LittleEndian.Uint16(stack)), r.text(binary.LittleEndian.Uint16(stack[2:]))
		frames = append(frames, Frame{intern(function), intern(file), int(binary.LittleEndian.Uint32(stack[4:]))})
	}
	return frames
}

func isTime(t int64) bool { return t >= 0 && t <= timeLimit/2 }

// closeTotals records the calls in progress, drops what is damaged, and returns the length of the rank's run.
func (r *Region) closeTotals() (length int64) {
	t := &r.Totals.Totals
	length = r.Alive
	if r.State != Running {
		length = max(length, r.Ended)
	}
	if isTime(t.Latest) {
		length = max(length, t.Latest)
	}
	for i := range t.Rows {
		row := &t.Rows[i]
		if row.Count < 0 || row.Bytes < 0 || !isTime(row.Time) || !isTime(row.Listening) || !isTime(row.Before) {
			*row = Row{}
		}
	}
	for _, c := range &t.Open {
		if c.Start > 0 && c.Start <= length && c.Time >= 0 && c.Time <= length-c.Start && int(c.Row) < len(t.Rows) && isTime(t.Rows[c.Row].Time+t.Rows[c.Row].Listening) {
			t.AddCalls(c, length, 0)
		}
	}
	clear(t.Open[:])
	return length
}
