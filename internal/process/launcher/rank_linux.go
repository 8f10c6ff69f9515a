package launcher

// #include "plan.h"
import "C"

import (
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"time"
	"unsafe"

	"github.com/mpiguard/mpiguard/internal/process/peerlist"
)

// This file tells the sentinel what to do if the rank ends, by writing to the plan of plan.h.
// Begin, Join, Run, Leave and Finish follow each other in a rank's life.

// store puts text into a field of the plan. It leaves the field empty if the text does not fit, since half a path names another file.
func store(field []C.char, text string) {
	bytes := unsafe.Slice((*byte)(unsafe.Pointer(&field[0])), len(field))
	if len(text) >= len(bytes) {
		text = ""
	}
	bytes[copy(bytes, text)] = 0
}

// Begin says that Init has begun. If the rank ends from now on, the sentinel says line,
// and before [Run] also adds the end to earlyList, unless that is empty.
func Begin(line, earlyList string) {
	l, p := Current(), plan()
	_, offset := time.Now().Zone()
	p.rank, p.size, p.utc_offset = C.int(l.Rank), C.int(l.Size), C.int(offset)
	store(p.line[:], line)
	store(p.early_list[:], earlyList)
	if p.tolerant != 0 {
		store(p.deaths[:], newDeathCount())
	}
	planStep(l, 0)
	p.stage = C.MPIGUARD_STARTING
}

// newDeathCount returns the path of the file in which this host's sentinels count the deaths under ULFM, or "" without PMIx.
func newDeathCount() string {
	folder := os.Getenv("PMIX_SERVER_TMPDIR")
	if folder == "" {
		return ""
	}
	path := filepath.Join(folder, "mpiguard-"+os.Getenv("PMIX_NAMESPACE"))
	// A launcher that was killed leaves its count to the next that has its process ID, which in a container is likely.
	// No death that counts is lost here, since no rank leaves Init before all have begun it.
	_ = os.Remove(path)
	return path
}

// Join says that MPI has started, with this rank in a world of size. The C function
// libraryAbort is mpiguard_library_abort of plan.h. Where the launcher would let the
// job go on, this rank now ends when another exits without Finalize.
func Join(line string, rank, size int, libraryAbort unsafe.Pointer) {
	p := plan()
	p.rank, p.size = C.int(rank), C.int(size)
	store(p.line[:], line)
	planStep(Current(), size)
	C.mpiguard_library_abort = (*[0]byte)(libraryAbort)
	C.mpiguard_follow_exits()
}

// FollowExitsFunction returns a C function that does that last part of [Join] sooner. It may be called once PMIx has started.
func FollowExitsFunction() unsafe.Pointer { return C.mpiguard_follow_exits }

// planStep has the sentinel cancel srun's step if that is the job's, and otherwise keeps every abort from srun.
func planStep(l Launch, world int) {
	p := plan()
	p.guest, p.step[0] = cBool(l.Kind == Srun && !l.OwnsStep(world)), 0
	if !l.OwnsStep(world) {
		return
	}
	scancel, _ := exec.LookPath("scancel")
	store(p.scancel[:], scancel)
	// No other variable is passed on, since scancel takes filters from some.
	next := 0
	for _, name := range [C.MPIGUARD_SCANCEL_VARIABLES]string{"SLURM_CONF", "SLURM_CONF_SERVER", "LD_LIBRARY_PATH", "PATH"} {
		value, given := os.LookupEnv(name)
		if given {
			store(p.scancel_variables[next][:], name+"="+value)
			next++
		}
	}
	const rankBits = 24
	p.step_locks = C.int64_t(crc32.ChecksumIEEE([]byte(l.Step))) << rankBits
	store(p.step[:], l.Step)
}

// ListEndIn has the sentinel add a line to the file if this rank ends badly: its rank, its status or 0, and its [End].
func ListEndIn(path string) { store(plan().list[:], path) }

// Run says that Init is over, so that under ULFM the others can do without this rank.
func Run(line string) {
	for _, run := range peerlist.Foreign().Runs() {
		C.mpiguard_note_foreign(C.int(run[0]), C.int(run[1]))
	}
	store(plan().line[:], line)
	plan().stage = C.MPIGUARD_RUNNING
}

// SetMessage changes the line that the sentinel says.
func SetMessage(line string) { store(plan().line[:], line) }

// Leave undoes [Join], before MPI ends.
func Leave() {
	C.mpiguard_ignore_exits()
	C.mpiguard_library_abort = nil
}

// Finish says that this rank may end from now on. The sentinel stays only if it has a list to keep.
func Finish() {
	p := plan()
	switch {
	case p.stage == C.MPIGUARD_STARTING: // Init has failed, and may be called again.
		p.stage = C.MPIGUARD_IDLE
	case p.list[0] != 0:
		p.stage = C.MPIGUARD_FINISHED
	default:
		stopSentinel()
	}
}

// NoteReported says that the job's end has been reported, with that status. If the program exits now, the sentinel adds nothing.
func NoteReported(status int) { plan().status = C.int(status) }

// EndJob ends every rank, in most jobs by MPI_Abort. It never returns.
func EndJob(status int) { C.mpiguard_abort(C.int(status)) }

// Die ends this rank so that the others can go on, or aborts the job with status if none is left.
func Die(status int) { C.mpiguard_die(C.int(status)) }

// StatusOfDead returns the status that a dead world rank gave to Die, or else 1.
func StatusOfDead(rank int) int { return max(int(C.mpiguard_status_of_dead(C.int(rank))), 1) }

// AnyEnded tells whether the launcher has told of a rank that has ended badly, as it does under ULFM.
func AnyEnded() bool { return C.mpiguard_ended() != 0 }

// EndedAmong returns those of the ranks that have ended badly, as the launcher tells under ULFM: [Exited], or [Vanished] for a signal.
func EndedAmong(ranks peerlist.List) map[int]End {
	if !AnyEnded() {
		return nil
	}
	ends := map[int]End{}
	for _, run := range ranks.Runs() {
		for rank := run[0]; rank <= run[1]; rank++ {
			end := C.mpiguard_end_of(C.int(rank))
			if end != 0 {
				ends[rank] = End(end)
			}
		}
	}
	return ends
}

// Endings returns the mpiguard_endings of plan.h, for C code that ends a rank when Go no longer runs.
func Endings() unsafe.Pointer { return unsafe.Pointer(&C.mpiguard_the_endings) }
