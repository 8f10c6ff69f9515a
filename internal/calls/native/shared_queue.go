package native

import (
	"encoding/binary"
	"io"
	"os"
	"regexp"
)

// SharedQueue is the path of the file that starts with a rank's queue for messages from its own host, in Open MPI 5.0.
//
// A sender first makes its message the queue's tail, and then links it to the one before. If it is killed in between,
// the queue ends up with a tail and no head, and nothing behind that message ever arrives. The reader may also spin for good.
type SharedQueue string

func withWatchedQueue(l Library) bool { return ULFM() && openMPI50(l) }

// OwnSharedQueue returns this rank's queue, or "" if it has none that must be watched.
func OwnSharedQueue() SharedQueue {
	if !withWatchedQueue(Linked()) {
		return ""
	}
	memory, _ := os.ReadFile("/proc/self/maps")
	own := regexp.MustCompile(`(?m)/.*/sm_segment\..*\.` + regexp.QuoteMeta(os.Getenv("OMPI_COMM_WORLD_NODE_RANK")) + `$`)
	return SharedQueue(own.Find(memory))
}

// LacksHead tells whether the queue has a tail and no head. It needs no poll of the library, and is safe during MPI_Finalize.
func (q SharedQueue) LacksHead() bool {
	// A sound queue is in that state for a few instructions of each message, so one reading is not enough.
	const none, readings = -2, 20
	file, err := os.Open(string(q))
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	for range readings {
		var ends struct{ Head, Tail int64 }
		err := binary.Read(io.NewSectionReader(file, 0, int64(binary.Size(ends))), binary.NativeEndian, &ends)
		if err != nil || ends.Head != none || ends.Tail == none {
			return false
		}
	}
	return true
}
