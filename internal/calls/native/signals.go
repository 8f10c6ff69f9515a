package native

// #include "signals.h"
import "C"

import "syscall"

var handlersAtLoad C.mpiguard_handlers

func init() {
	start, end := goText()
	C.mpiguard_know_go(C.uintptr_t(start), C.uintptr_t(end))
	C.mpiguard_save_handlers(&handlersAtLoad)
}

// keepSignalHandlers returns a function that undoes any change to them. The
// libraries' handlers lack SA_ONSTACK, and would take crashes from our report.
func keepSignalHandlers() (restore func()) {
	saved := new(C.mpiguard_handlers)
	C.mpiguard_save_handlers(saved)
	return func() { C.mpiguard_restore_handlers(saved, 0) }
}

// ReclaimSignals removes the handlers that somebody else's MPI_Init installed.
func ReclaimSignals() { C.mpiguard_restore_handlers(&handlersAtLoad, 1) }

// IgnoredAtStart tells whether the process inherited the signal as ignored.
func IgnoredAtStart(signal syscall.Signal) bool {
	return C.mpiguard_ignored_at_start(C.int(signal)) != 0
}

// BelongsToHost tells whether Go is a library in a program that handles or ignores the signal.
func BelongsToHost(signal syscall.Signal) bool { return C.mpiguard_belongs_to_host(C.int(signal)) != 0 }

// ShareSignals names the signals that Go must get even if a handler without SA_ONSTACK gets them too.
func ShareSignals(signals []syscall.Signal) { C.mpiguard_share_signals(setOf(signals)) }

func setOf(signals []syscall.Signal) (set C.uint32_t) {
	for _, signal := range signals {
		set |= 1 << signal
	}
	return set
}

// HandlerChange is the installation of a handler without SA_ONSTACK for a signal that Go needs.
type HandlerChange struct {
	Signal syscall.Signal
	// File holds the handler. It is empty if that has been unloaded.
	File string
	// Late says that no override saw it, so the handler has been in force until now.
	Late bool
}

// ReviewHandlers repairs the changes that no override has seen, and returns the changes since the last call.
func ReviewHandlers() (changes []HandlerChange) {
	var overruled C.mpiguard_overruled
	C.mpiguard_review_handlers(&overruled)
	for signal, handler := range overruled.of {
		if handler != 0 {
			changes = append(changes, HandlerChange{syscall.Signal(signal), Locate(uintptr(handler)).File, overruled.late>>signal&1 != 0})
		}
	}
	return changes
}
