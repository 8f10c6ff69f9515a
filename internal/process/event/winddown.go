package event

import "sync/atomic"

var windDownAnswered, windDownAcknowledged atomic.Bool

// AcknowledgeWindDown says that the program knows that it is winding down, so that any work it starts now is meant to be done.
func AcknowledgeWindDown() { windDownAcknowledged.Store(true) }

// WindDownPending tells whether a handler of this rank has answered WindDown, and the program has yet to acknowledge that.
func WindDownPending() bool { return windDownAnswered.Load() && !windDownAcknowledged.Load() }
