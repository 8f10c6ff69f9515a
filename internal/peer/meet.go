package peer

import (
	"errors"
	"runtime"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/native"
)

// Meeting is a vote of all live ranks that waits without using a core.
type Meeting struct {
	request native.Request
	vote    *int32
	pinner  runtime.Pinner
	began   time.Time
}

// Meet casts this rank's vote on comm.
func Meet(comm native.Handle, yes bool) (*Meeting, error) {
	m := &Meeting{began: time.Now()}
	vote := make([]int32, 1)
	if m.vote = &vote[0]; yes {
		vote[0] = 1
	}
	m.pinner.Pin(m.vote)
	var err error
	if native.ULFM() {
		m.request, err = native.Iagree(comm, m.vote)
	} else {
		m.request, err = native.Combining(vote, native.Min).Post(comm)
	}
	if err != nil {
		m.pinner.Unpin()
	}
	return m, err
}

// Held waits until all have voted, or limit has passed since Meet.
func (m *Meeting) Held(limit time.Duration) bool {
	for !m.request.Advance(native.Test | native.Spin) {
		if time.Since(m.began) > limit {
			return false
		}
		Pause(m.began)
	}
	return true
}

// Unanimous waits for the result.
func (m *Meeting) Unanimous() (bool, error) {
	for held := false; !held; {
		held = m.Held(time.Since(m.began) + time.Hour)
	}
	m.pinner.Unpin()
	_, err := m.request.Outcome()
	if errors.Is(err, errhandler.ErrProcFailed) {
		err = nil // The survivors have still agreed.
	}
	return *m.vote != 0, err
}

// Pause gives way for longer the longer a wait has lasted.
func Pause(began time.Time) {
	if waited := time.Since(began); waited > 200*time.Microsecond {
		time.Sleep(min(waited/20, 5*time.Millisecond))
	}
}
