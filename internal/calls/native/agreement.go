package native

// #include "ulfm.h"
import "C"

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
)

// Open MPI corrupts an agreement if one thread polls while another starts it. turns.c has the
// reasons, and the cure for all threads. The library may not call that code, as when it is linked
// statically, so our background polls also stay out of an agreement by themselves.

func threadsTakeTurns(Library) bool { return ULFM() && C.mpiguard_threads_take_turns() != 0 }

const (
	// pollsStayOut is how long after the start of an agreement our polls do so. It is no longer than the ranks may take to answer a survey.
	pollsStayOut = 600 * time.Millisecond
	// pollWait bounds the wait for a poll, which may itself be waiting for the agreeing goroutine.
	pollWait = 200 * time.Millisecond
)

var (
	// agreementBegan is when the latest agreement began, while that is under way, and polls counts the background polls in progress.
	agreementBegan atomic.Pointer[time.Time]
	polls          atomic.Int32
)

// beginAgreement keeps new background polls out, and waits briefly for those in progress.
func beginAgreement() (end func()) {
	began := new(time.Now())
	agreementBegan.Store(began)
	for polls.Load() > 0 && time.Since(*began) < pollWait {
		time.Sleep(10 * time.Microsecond)
	}
	return func() { agreementBegan.CompareAndSwap(began, nil) }
}

// BetweenAgreements runs a background poll of the library, unless an agreement has just begun.
// It tells whether it did.
func BetweenAgreements(poll func()) bool {
	polls.Add(1)
	defer polls.Add(-1)
	began := agreementBegan.Load()
	if began != nil && time.Since(*began) < pollsStayOut {
		return false
	}
	poll()
	return true
}

// AgreePlainly is MPIX_Comm_agree: the bitwise and of the live ranks' flags.
func AgreePlainly(comm Handle, flags int32) (int32, error) {
	defer beginAgreement()()
	err := check(C.mpiguard_agree(comm.c(), (*C.int)(&flags)))
	return flags, err
}

// Agree is AgreePlainly on 30 flags, for ranks that all call it. The two lowest bits
// are always set, as they are in no pointer.
func Agree(comm Handle, flags int32) (int32, error) {
	const canaryBits, canary = 2, 3
	agreed, err := AgreePlainly(comm, flags<<canaryBits|canary)
	if agreed&canary != canary {
		return 0, &errhandler.Error{Class: errhandler.ErrIntern, Err: errors.New("the library has corrupted an agreement, as it can if another goroutine is in MPI meanwhile")}
	}
	return int32(uint32(agreed) >> canaryBits), err
}
