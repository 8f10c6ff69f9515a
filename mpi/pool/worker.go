package pool

import (
	"fmt"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// wakeTime is about what it takes to park a locked thread and wake it again.
	wakeTime   = 200 * time.Microsecond
	shortBatch = 20 * time.Microsecond
)

// binding is the cores that the launcher gave the rank.
var binding, errBinding = func() (cores unix.CPUSet, err error) {
	err = unix.SchedGetaffinity(0, &cores)
	return cores, err
}()

func allowedCores() []int {
	var cores []int
	for c := 0; len(cores) < binding.Count(); c++ {
		if binding.IsSet(c) {
			cores = append(cores, c)
		}
	}
	return cores
}

// startWorker is called with the pool's lock held.
func (p *Pool) startWorker() error {
	core, pinned := p.cores[len(p.threads)], !p.unpinned
	var thread int
	started := make(chan error)
	p.running.Add(1)
	goOnOwnThread(func() {
		defer p.running.Done()
		var err error
		thread = unix.Gettid()
		if pinned {
			var only unix.CPUSet
			only.Set(core)
			err = unix.SchedSetaffinity(0, &only)
		}
		started <- err
		if err == nil {
			p.runBatches()
			_ = unix.SchedSetaffinity(0, &binding) // The thread outlives Close by a moment.
		}
	})
	if err := <-started; err != nil {
		return fmt.Errorf("cannot pin a worker to core %d: %w", core, err)
	}
	p.threads = append(p.threads, thread)
	p.idle++
	return nil
}

// goOnOwnThread runs fn on a thread that ends with it. That is never the main
// thread, which cannot end, and whose binding is taken for the process's.
func goOnOwnThread(fn func()) {
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			fn()
			return
		}
		defer runtime.UnlockOSThread()
		placed := make(chan struct{})
		goOnOwnThread(func() { close(placed); fn() })
		<-placed
	}()
}

func (p *Pool) runBatches() {
	for b := p.nextBatch(); b != nil; b = p.nextBatch() {
		b.work()
		p.mu.Lock()
		p.dequeue(b)
		p.idle++
		p.mu.Unlock()
	}
}

// nextBatch waits for the oldest batch, and returns nil once the pool is closed and has none.
func (p *Pool) nextBatch() *batch {
	// A worker spins before it parks, but only if that leaves a processor for the caller of Run.
	if int(p.spinning.Load())+1 < runtime.GOMAXPROCS(0) {
		p.spinning.Add(1)
		spin(wakeTime, func() bool { return p.queued.Load() > 0 })
		p.spinning.Add(-1)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.queue) == 0 {
		if p.closed {
			return nil
		}
		p.wake.Wait()
	}
	p.idle--
	return p.queue[0]
}

// spin tells whether ready came true within limit.
func spin(limit time.Duration, ready func() bool) bool {
	for began, tries := time.Now(), 1; !ready(); tries++ {
		if tries%256 == 0 && time.Since(began) > limit {
			return false
		}
	}
	return true
}
