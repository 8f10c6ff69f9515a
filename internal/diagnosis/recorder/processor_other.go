//go:build !amd64 || race

package recorder

import "sync/atomic"

const hasTicks = false

func ticks() uint64 { return 0 }

func release(word *atomic.Uint32) { word.Store(0) }
