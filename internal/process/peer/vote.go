package peer

import (
	"errors"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// Vote tells whether all live ranks of comm say yes. Without ULFM, it waits without using a core.
func Vote(comm native.Handle, yes bool) (bool, error) {
	vote := make([]int32, 1)
	if yes {
		vote[0] = 1
	}
	if native.ULFM() {
		all, err := native.Agree(comm, vote[0])
		if errors.Is(err, errhandler.ErrProcFailed) {
			err = nil // The survivors have still agreed.
		}
		return all != 0, err
	}
	combination := native.BeginCombine(comm, vote, native.Min)
	for began := time.Now(); !combination.Advance(native.Test | native.Spin); {
		native.Yield()
		Pause(began)
	}
	err := combination.Wait()
	return vote[0] != 0, err
}

// Pause gives way for longer the longer a wait has lasted.
func Pause(began time.Time) {
	waited := time.Since(began)
	if waited > 200*time.Microsecond {
		time.Sleep(min(waited/20, 5*time.Millisecond))
	}
}
