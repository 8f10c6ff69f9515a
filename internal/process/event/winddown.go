package event

// WindingDown tells whether a handler of this rank has answered Stop or WindDown.
func WindingDown() bool { return current.Load().windingDown.Load() }

// AcknowledgeWindDown says that the program knows that it is winding down, so that any work it starts now is meant to be done.
func AcknowledgeWindDown() { current.Load().windDownAcknowledged.Store(true) }

// WindDownPending tells whether a handler of this rank has answered WindDown, and the program has yet to acknowledge that.
func WindDownPending() bool {
	j := current.Load()
	return j.windDownAnswered.Load() && !j.windDownAcknowledged.Load()
}
