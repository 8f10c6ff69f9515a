//go:build !race

package recorder

import "sync/atomic"

const hasTicks = true

// ticks reads the processor's time-stamp counter.
func ticks() uint64

// release clears the word after all earlier stores. Unlike the word's own Store, it does not wait for them.
//
//go:noescape
func release(word *atomic.Uint32)
