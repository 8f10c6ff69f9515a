//go:build !amd64 || race

package release

import "sync/atomic"

// Store32 stores value in word.
func Store32(word *atomic.Uint32, value uint32) { word.Store(value) }

// Store64 stores value in word.
func Store64(word *atomic.Uint64, value uint64) { word.Store(value) }
