//go:build race

package audit

import "runtime"

// Loan shows Go's race detector that the library has a request's buffers. A goroutine
// that nobody has waited for yet accesses them, so any other access races with it.
type Loan struct{ accessed chan struct{} }

// Begin starts the loan.
func (l *Loan) Begin(use Use) {
	accessed := make(chan struct{})
	l.accessed = accessed
	go libraryUsesTheBuffersOfAPendingRequest(use, accessed)
}

// Its name is all that the detector's report says of it, so it must keep its frame.
//
//go:noinline
func libraryUsesTheBuffersOfAPendingRequest(use Use, accessed chan<- struct{}) {
	access(use)
	close(accessed)
}

// The report leaves out the direct caller of these two, so that is a function of its own.
//
//go:noinline
func access(use Use) {
	runtime.RaceReadRange(use.Reads.Ptr, use.Reads.Size())
	runtime.RaceWriteRange(use.Writes.Ptr, use.Writes.Size())
}

// End ends the loan, if there is one.
func (l *Loan) End() {
	if l.accessed != nil {
		<-l.accessed
	}
}

// Lending tells whether a Loan does anything.
const Lending = true
