//go:build !amd64

package caller

// HashDeep returns a number that stands for the caller's stack, nearly as deep as ReadDeep goes. Its upper bits are the best mixed.
//
//go:noinline
func HashDeep(seed uint64) uint64 {
	var d Deep
	ReadDeep(&d)
	return Hash(seed, d[:])
}
