// Package caller finds where a call was made, at the cost of a few loads, and whether it was deferred.
package caller

const depth, deepDepth = 3, 16

// Deep is a longer Site. Zeros follow its last address.
type Deep [deepDepth]uintptr

// Site is the innermost return addresses of a stack. They are enough to get past
// the frames of one public call.
type Site [depth]uintptr

const oddFactor = 0x1e3779b97f4a7c15

// Hash mixes addresses as [HashDeep] does.
func Hash(seed uint64, addresses []uintptr) uint64 {
	for _, address := range addresses {
		seed = (seed + uint64(address)) * oddFactor
	}
	return seed * oddFactor
}

// Stack returns the site in the form of runtime.Callers.
func (s Site) Stack() []uintptr {
	// runtime.CallersFrames adds the functions around an inlined one only if another address follows.
	return append(s[:], 0)
}
