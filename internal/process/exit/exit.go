// Package exit says, in numbers, why a job ends and with which status.
package exit

import "syscall"

// Reason is a kind of failure. The flight recorder stores these numbers.
type Reason uint8

// The reasons.
const (
	ByError  Reason = iota + 1 // the program or a guard has found an error
	ByPanic                    // Go code has panicked
	ByHang                     // a hang was proven, or has reached hang_timeout
	BySignal                   // a signal has asked the job to stop
	ByCrash                    // a fatal signal has hit C code
	ByDeath                    // a rank has died, and nobody has forgiven that
)

// Cause is a reason, and the status with which it ends the job.
type Cause uint16

// The causes that have one status.
const (
	Error = Cause(ByError)<<8 | 1
	Panic = Cause(ByPanic)<<8 | 2
	Hang  = Cause(ByHang)<<8 | 3
)

// WithStatus returns the cause with that status, or with 1 for a status outside 1..255. The system keeps 8 bits, so 256 would read as success.
func (r Reason) WithStatus(status int) Cause {
	if status < 1 || status > 255 {
		status = 1
	}
	return Cause(r)<<8 | Cause(status)
}

// WithSignal gives the cause the status that a shell gives to a process that sig has killed.
func (r Reason) WithSignal(sig syscall.Signal) Cause { return r.WithStatus(StatusOf(sig)) }

// Reason returns the cause's kind.
func (c Cause) Reason() Reason { return Reason(c >> 8) }

// Status returns the job's exit status.
func (c Cause) Status() int { return int(c & 0xff) }

const signalBase, lastSignal = 128, 64

// StatusOf returns the status that stands for a signal.
func StatusOf(sig syscall.Signal) int { return signalBase + int(sig) }

// SignalOf returns the signal that a status stands for, or 0.
func SignalOf(status int) syscall.Signal {
	if status <= signalBase || status > signalBase+lastSignal {
		return 0
	}
	return syscall.Signal(status - signalBase)
}

// EventSignals become events on a rank, and mpiguard run posts them. The first three ask the job to stop, and schedulers use the others as warnings.
var EventSignals = []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGXCPU, syscall.SIGALRM}

// AsksToStop tells whether sig is a request to end the job, rather than a sign that it has failed.
func AsksToStop(sig syscall.Signal) bool {
	return sig == syscall.SIGINT || sig == syscall.SIGTERM || sig == syscall.SIGHUP || sig == syscall.SIGQUIT
}
