// Package abort prints a rank's last report and ends the job.
package abort

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// The exit statuses of a job. A signal gives StatusSignal plus its number.
const (
	StatusError  = 1
	StatusPanic  = 2
	StatusHang   = 3
	StatusSignal = 128
)

const (
	drainLimit = 500 * time.Millisecond
	// launcherLimit is how long the launcher gets to kill us after MPI_Abort.
	launcherLimit = 5 * time.Second
)

// Thrown is the panic value of the Throw handler.
type Thrown struct{ Err error }

func (t Thrown) Error() string { return Prefix() + ": uncaught throw: " + t.Err.Error() }

var (
	nativeAbort atomic.Pointer[func(status int)]
	relay       atomic.Pointer[func(Verdict) time.Duration]
	lastWord    sync.Mutex
	begun       atomic.Bool
)

// Arm makes Job end every rank through fn. With nil, Job ends this process only.
func Arm(fn func(status int)) { nativeAbort.Store(&fn) }

// Verdict is the arguments of Job, on their way to another rank.
type Verdict struct {
	Status        int
	Report, Actor string
}

// Relay gives Together a way to pass a verdict on. It returns how long that may take.
func Relay(fn func(Verdict) time.Duration) { relay.Store(&fn) }

// Together is Job for a failure that many ranks see at once: one of them reports it.
func Together(status int, report, actor string) {
	if fn := relay.Load(); fn != nil && *fn != nil {
		time.Sleep((*fn)(Verdict{status, report, actor}))
	}
	Job(status, report, actor)
}

// Job prints report, says that actor is aborting, and ends the job. It never
// returns, and only the first caller is heard.
func Job(status int, report, actor string) {
	lastWord.Lock()
	begun.Store(true)
	if status < 1 || status > 255 {
		status = StatusError // The system keeps 8 bits, so 256 would read as success.
	}
	Save("abort", struct {
		Status int    `json:"status"`
		Text   string `json:"text"`
	}{status, report})
	fmt.Fprintf(os.Stderr, "%smpiguard: %s is aborting the job (status %d)\n", report, actor, status)
	drainOutput()
	if fn := nativeAbort.Load(); fn != nil && *fn != nil {
		time.AfterFunc(launcherLimit, func() { os.Exit(status) })
		(*fn)(status)
		time.Sleep(launcherLimit) // MPI_Abort can return.
	}
	os.Exit(status)
}

// Begun tells whether this rank is aborting the job.
func Begun() bool { return begun.Load() }

// Die prints report and ends this rank alone. It uses a signal, because ULFM
// never tells the survivors about a rank that merely exits.
func Die(report string) {
	lastWord.Lock()
	fmt.Fprint(os.Stderr, report)
	drainOutput()
	_ = unix.Kill(os.Getpid(), unix.SIGKILL)
	time.Sleep(launcherLimit)
	os.Exit(StatusPanic)
}

// drainOutput waits for the launcher to read our pipes: it drops what is still
// in them when the job aborts.
func drainOutput() {
	deadline := time.Now().Add(drainLimit)
	for _, fd := range []int{unix.Stdout, unix.Stderr} {
		for unread(fd) && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
		}
	}
	time.Sleep(20 * time.Millisecond) // The launcher's proxy still has to pass it on.
}

func unread(fd int) bool {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFIFO {
		return false
	}
	n, err := unix.IoctlGetUint32(fd, unix.TIOCINQ)
	return err == nil && n > 0
}
