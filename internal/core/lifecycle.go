package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/native"
	"github.com/mpiguard/mpiguard/internal/peer"
)

// Config is what the objects need to know of the job.
type Config struct {
	Peers, Check bool
	// Serial says that MPI runs below MPI_THREAD_MULTIPLE.
	Serial bool
	MaxTag int
	// RunDone is the Done channel of Run's context.
	RunDone <-chan struct{}
	// OwnerFinalizes runs at the start of a foreign MPI_Finalize, if Self is watched.
	OwnerFinalizes func()
}

// config is written before the gate opens, and read after passing it.
var config Config

// Prepare must come before the first object is opened.
func Prepare(c Config) error {
	config = c
	return native.Prepare(native.Foreign{Failed: foreignFailed, Freed: foreignFreed})
}

// MaxTag is the largest tag.
func MaxTag() int { return config.MaxTag }

// OpenGate lets calls through.
func OpenGate() {
	everOpened.Store(true)
	if config.Serial {
		gate.Store(gateSerial)
	} else {
		gate.Store(0)
	}
}

// drainLimit is how long Finalize waits for other goroutines' calls.
const drainLimit = 2 * time.Second

// Drain waits briefly for the calls in progress to end.
func Drain() error {
	for began := time.Now(); ; peer.Pause(began) {
		busy := callInProgress()
		if busy == "" {
			return nil
		}
		if time.Since(began) > drainLimit {
			return Refuse(errhandler.ErrBusy, "another goroutine is still in %s", busy)
		}
	}
}

func callInProgress() string {
	for _, b := range liveObjects() {
		if calls := b.calls.InProgress(); len(calls) > 0 {
			return fmt.Sprintf("%v on %q", calls[0], b.Name())
		}
	}
	if looseCalls.Load() > 0 {
		return "a wait for a request"
	}
	return ""
}

// CloseGate refuses all further calls, and waits for those in progress.
func CloseGate() error {
	gate.Or(gateClosed)
	return Drain()
}

// Retire compares the digests, lists the leaks, and hands adopted objects back.
// Every rank must have closed its gate, or be about to.
func Retire() {
	if config.Peers {
		settleAccounts()
	}
	var found leaks
	for _, p := range pending.Values() {
		if !p.Base.lost() {
			found.add(fmt.Sprintf("%s on %q at %s was never completed or freed", p.Call.Op().Name, p.Base.Name(), p.Place()))
		}
		p.request.Abandon()
	}
	for _, b := range liveObjects() {
		switch {
		case b.Adopted && b.kind != native.KindFile: // A file's owner may have closed it unseen.
			b.handBack()
		case !b.Adopted && !b.predefined && !b.lost() && (b.Rank == 0 || b.Size <= smallObject):
			found.add(fmt.Sprintf("the %s %q, made by %s at %s, was never freed or closed", kinds[b.kind].noun, b.Name(), b.made.Function, b.made.Place))
		}
	}
	found.print()
	if native.MustFreeWindows() {
		freeLeakedWindows()
	}
}

// freeLeakedWindows goes by ID, which gives all ranks one order.
func freeLeakedWindows() {
	objects := liveObjects()
	slices.SortFunc(objects, func(a, b *Base) int { return cmp.Compare(a.ID, b.ID) })
	for _, b := range objects {
		if b.EndEpochs != nil {
			b.EndEpochs()
			_ = b.FreeHandle()
		}
	}
}

const (
	// Beyond smallObject members, only the first lists a leak.
	smallObject = 8
	leaksShown  = 20
)

type leaks struct {
	order []string
	times map[string]int
}

func (l *leaks) add(text string) {
	if l.times == nil {
		l.times = map[string]int{}
	}
	if l.times[text]++; l.times[text] == 1 {
		l.order = append(l.order, text)
	}
}

func (l *leaks) print() {
	for _, text := range l.order[:min(len(l.order), leaksShown)] {
		if l.times[text] > 1 {
			text = fmt.Sprintf("%s (%d times)", text, l.times[text])
		}
		abort.Warn("leak: " + text)
	}
	if len(l.order) > leaksShown {
		abort.Warn(fmt.Sprintf("leak: and %d more", len(l.order)-leaksShown))
	}
}
