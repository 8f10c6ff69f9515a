//go:build !race

package release

import "sync/atomic"

// Store32 stores value in word.
//
//go:noescape
func Store32(word *atomic.Uint32, value uint32)

// Store64 stores value in word.
//
//go:noescape
func Store64(word *atomic.Uint64, value uint64)
