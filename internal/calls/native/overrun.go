package native

// #include "shim.h"
import "C"

import (
	"strconv"
	"sync/atomic"
)

// This file decides whether receives need the guard of overrun.c. They have it until it is known that they do not,
// because all ranks check the library's reads, as reads.go explains, or because none offers its messages to be read.

// rdmaVariable is 0 in a process that neither offers its messages to be fetched, nor asks for them to be put.
// Ranks may differ in it, but a receiver is safe only from senders that have it too.
const rdmaVariable = mcaPrefix + "pml_ob1_max_rdma_per_request"

// someRankOffers says that a rank has turned out to have another value.
var someRankOffers atomic.Bool

// rdmaInForce returns the running library's value, or "" if it does not tell.
func rdmaInForce() string {
	value := parameter(rdmaVariable)
	if value != nil {
		return strconv.Itoa(int(*(*C.int)(value)))
	}
	return ""
}

// avoidsOB1 tells whether the running library is known to use another layer, such as UCX.
func avoidsOB1() bool { return isUnused(mcaPrefix + "pml_ob1_priority") }

// stopOffering gives rdmaVariable its cure in the running library, unless the user has chosen a value.
// The library reads it for each message, and has only reserved more room for a higher one.
func stopOffering() {
	value := parameter(rdmaVariable)
	if value == nil || configured(rdmaVariable) != "" {
		return
	}
	atomic.StoreInt32((*int32)(value), 0)
	cures.Lock()
	defer cures.Unlock()
	cures.changes[rdmaVariable] = change{}
}

// DropNeedlessGuard lets receives go unguarded if no rank can overrun them. It is collective
// over everyone, which has all ranks of the job, or is zero if some are foreign.
func DropNeedlessGuard(everyone Handle) error {
	if !has(C.MPIGUARD_OVERRUNS) {
		return nil
	}
	checked, err := allCheckReads(everyone)
	if err != nil {
		return err
	}
	if checksReads() && !checked {
		stopOffering()
		defer setChecksReads(false) // Until the ranks have met below, another may still offer a message.
	}
	safe := []bool{checked || avoidsOB1()}
	if everyone != 0 && !checked {
		noteNoForeignRanks() // A list of peers may have turned out to name all.
		safe[0] = safe[0] || rdmaInForce() == "0"
		if err := Combine(everyone, safe, LogicalAnd); err != nil {
			return err
		}
		someRankOffers.Store(!safe[0])
	}
	if safe[0] {
		C.mpiguard_quirks &^= C.MPIGUARD_OVERRUNS
	}
	return nil
}
