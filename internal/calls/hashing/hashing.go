// Package hashing is the quick hash of the numbers that ranks compare. Package interpose has its twin in C.
package hashing

// Mix adds a word to a digest.
func Mix(digest, word uint64) uint64 {
	digest = (digest ^ word) * 0x9e3779b97f4a7c15
	return digest ^ digest>>29
}

// Digest mixes a list, and its length.
func Digest(numbers []int) uint64 {
	digest := uint64(len(numbers))
	for _, n := range numbers {
		digest = Mix(digest, uint64(n))
	}
	return digest
}
