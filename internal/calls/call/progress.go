package call

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/interpose"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// moved says that this rank has made progress since Progressed last asked.
// It is written only when it is false, so busy goroutines do not fight over it.
var moved atomic.Bool

func (c Call) noteProgress() {
	if !moved.Load() && !c.Op().idle {
		moved.Store(true)
	}
}

// NoteProgress records progress that is no call, such as a request completing.
func NoteProgress() {
	if !moved.Load() {
		moved.Store(true)
	}
}

// lastStep is the argument of the last NoteStep.
var lastStep atomic.Int64

// NoteStep records progress if the program's step has changed.
func NoteStep(done int) {
	if lastStep.Load() != int64(done) {
		lastStep.Store(int64(done))
		NoteProgress()
	}
}

// Progressed tells whether this rank has made progress since the last time it was asked.
func Progressed() bool {
	foreign := interpose.Progressed()
	return moved.Swap(false) || foreign
}

// slowestDisk is the bytes a second that a rank must get from a disk for a transfer to show progress in time.
const slowestDisk = 256 << 10

// pieceBytes is zero unless a watchdog runs.
var pieceBytes atomic.Int64

// ExpectProgressWithin sets PieceBytes from the time after which a job counts as hung. It must be equal on all ranks.
func ExpectProgressWithin(limit time.Duration) {
	// A power of two fits the stripes of a parallel file system.
	piece := int64(slowestDisk)
	for span := time.Second; span < limit && piece < native.MaxTransfer; span *= 2 {
		piece *= 2
	}
	pieceBytes.Store(piece)
}

// PieceBytes is the most that a file transfer may move between two calls of NoteProgress.
func PieceBytes() int {
	return cmp.Or(int(pieceBytes.Load()), native.MaxTransfer)
}
