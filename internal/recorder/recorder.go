// Package recorder keeps a rank's last calls in a file that is mapped into memory,
// where they outlive the rank. Whatever happens to the file, the job goes on.
package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/exit"
	"github.com/mpiguard/mpiguard/internal/flight"
	"github.com/mpiguard/mpiguard/internal/launcher"
	"github.com/mpiguard/mpiguard/internal/native"
	"github.com/mpiguard/mpiguard/internal/peer"
	"github.com/mpiguard/mpiguard/internal/report"
)

// Config is what Open needs.
type Config struct {
	Dir, Job   string
	Rank, Size int
	// Skew is rank 0's clock less this rank's.
	Skew time.Duration
	// Forgiven counts the deaths that the job has got over.
	Forgiven func() int
	// Flags returns them as they are now.
	Flags func() flight.Flags
}

// Recorder is safe for concurrent use.
type Recorder struct {
	Config
	memory  []byte
	region  *flight.Region
	started time.Time
	calls   atomic.Uint64
	// broken says that the file has failed, or is closed.
	broken  atomic.Bool
	texts   texts
	stop    func()
	foreign foreignCalls
}

// complaints lets all ranks give one warning.
var complaints = peer.NewNotice("recorder", true, func(text string) { warnOnce.Do(func() { report.Warn(text) }) })

var warnOnce sync.Once

// Complain warns that a rank is not being recorded.
func Complain(dir string, cause error) {
	complaints.Tell(fmt.Sprintf("the flight recorder of rank %d, and maybe others, cannot use %q, and the job goes on without it: %v", report.Rank(), dir, cause))
}

// Open adds this rank to its host's file.
func Open(c Config) (*Recorder, error) {
	dir, err := filepath.Abs(c.Dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o777)
	}
	if err != nil {
		return nil, err
	}
	r, stem := &Recorder{Config: c, started: time.Now()}, filepath.Join(dir, flight.Stem(c.Job, report.Host()))
	if r.memory, err = r.claim(stem + flight.CallsSuffix); err != nil {
		return nil, err
	}
	r.region = (*flight.Region)(unsafe.Pointer(&r.memory[0]))
	r.texts.init(r.region)
	stopForeign, err := r.followForeign()
	if err != nil {
		return nil, err
	}
	launcher.ListEndIn(stem + flight.EndsSuffix)

	ctx, cancel := context.WithCancel(context.Background())
	r.stop = func() { cancel(); stopForeign() }
	go every(ctx, flight.Heartbeat, r.beat)
	// A stale file can hold up this goroutine for good, so nobody waits for it.
	go every(ctx, flight.FlushEvery, func() { _ = unix.Msync(r.memory, unix.MS_SYNC) })
	return r, nil
}

func every(ctx context.Context, interval time.Duration, work func()) {
	for ticks := time.Tick(interval); ; work() {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// claim appends a whole region in one write. That needs no lock, and takes the room
// on the disk now, while a failure is still an error and no signal.
func (r *Recorder) claim(path string) ([]byte, error) {
	region := &flight.Region{Header: flight.Header{
		Magic: [len(flight.Magic)]byte([]byte(flight.Magic)), Version: flight.Version, Rank: int32(r.Rank), Size: int32(r.Size),
		PID: int32(os.Getpid()), Started: r.started.UnixNano(), Skew: int64(r.Skew), Flags: r.Flags(), Launcher: int32(launcher.LocalPID()),
	}}
	copy(region.Host[:], report.Host())
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if _, err := file.Write(unsafe.Slice((*byte)(unsafe.Pointer(region)), flight.RegionBytes)); err != nil {
		return nil, err
	}
	end, err := file.Seek(0, io.SeekCurrent)
	if err != nil || end%flight.RegionBytes != 0 {
		return nil, cmp.Or(err, errors.New("another rank's write was cut short"))
	}
	return unix.Mmap(int(file.Fd()), end-flight.RegionBytes, flight.RegionBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

// survive is deferred by whatever touches the region, with the result of debug.SetPanicOnFault(true).
func (r *Recorder) survive(panickedOnFault bool) {
	debug.SetPanicOnFault(panickedOnFault)
	if fault := recover(); fault != nil && !r.broken.Swap(true) {
		go Complain(r.Dir, errors.New("its file has been cut short, or has failed"))
	}
}

func (r *Recorder) now() int64 { return int64(time.Since(r.started)) }

func (r *Recorder) beat() {
	if !r.broken.Load() {
		defer r.survive(debug.SetPanicOnFault(true))
		r.region.Alive, r.region.Forgiven, r.region.Flags = r.now(), uint32(r.Forgiven()), r.Flags()
	}
}

// Begin records a call, and returns its number, or 0.
func (r *Recorder) Begin(b *core.Base, c call.Call, bytes int) (number uint64) {
	op := c.Op()
	if op.Role == call.Local && !op.Waits || r.broken.Load() {
		return 0
	}
	if r.foreign.hasNews() { // They come first.
		r.fetchForeign()
	}
	defer r.survive(debug.SetPanicOnFault(true))
	entry := flight.Call{Bytes: int64(bytes), ID: b.ID, Peer: flight.NoPeer, Tag: flight.AnyTag, Kind: kinds[op.Role]}
	entry.Name, entry.Object, entry.Line = r.texts.ofCall(c), r.texts.ofObject(b), r.texts.ofLine()
	if peer := c.Peer(); c.IsCollective() {
		entry.Turn = uint32(b.Turn() + 1)
	} else if peer == native.AnySource {
		entry.Peer, entry.Tag = flight.AnyPeer, int32(max(c.Tag(), flight.AnyTag))
	} else if uint(peer) < uint(len(b.Members)) {
		entry.Peer, entry.Tag = b.Members[peer], int32(max(c.Tag(), flight.AnyTag))
	}
	entry.Start = r.now()
	return r.add(entry)
}

func (r *Recorder) add(entry flight.Call) (number uint64) {
	number = r.calls.Add(1)
	place := &r.region.Ring[number%flight.Calls]
	*place = entry
	place.Number = number
	return number
}

var kinds = [...]flight.Kind{
	call.Local: flight.Wait, call.Sends: flight.Message, call.Receives: flight.Message, call.Collective: flight.Collective, call.Closes: flight.Collective,
}

// End records that the call has returned, unless later ones have taken its place.
func (r *Recorder) End(number uint64) {
	if number == 0 || r.broken.Load() {
		return
	}
	defer r.survive(debug.SetPanicOnFault(true))
	r.endAt(number, r.now())
}

func (r *Recorder) endAt(number uint64, end int64) {
	if place := &r.region.Ring[number%flight.Calls]; place.Number == number {
		place.End = end
	}
}

// NoteTask records which task of tasks.Map the rank is running, or with core.NoTask that it runs none.
func (r *Recorder) NoteTask(task int, journalled bool) {
	if !r.broken.Load() {
		defer r.survive(debug.SetPanicOnFault(true))
		r.region.Task, r.region.Journalled = int64(task)+1, journalled
	}
}

// Mark records how the rank ends. The first failure stands, unless it was one that many ranks see.
func (r *Recorder) Mark(state flight.State, cause exit.Cause, text string) {
	r.fetchForeign()
	r.beat()
	if r.broken.Load() {
		return
	}
	defer r.survive(debug.SetPanicOnFault(true))
	if h := &r.region.Header; h.State == flight.Running || h.State == flight.Joining && state == flight.Failed {
		clear(h.Report[copy(h.Report[:], text):])
		h.Reason, h.Status, h.Ended, h.State = cause.Reason(), int32(cause.Status()), r.now(), state
	}
}

// Close marks the rank as finished. The memory stays mapped, since a goroutine may still be leaving a call.
func (r *Recorder) Close() {
	r.Mark(flight.Finished, 0, "")
	r.broken.Store(true)
	r.stop()
}
