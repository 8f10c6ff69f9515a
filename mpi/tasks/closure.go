package tasks

import (
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"unsafe"
)

// Go does not show what a closure has captured. This file has the signs that one name may stand for several functions.

// origin is the program in which a Map has run. A function may have its parameters from either part.
type origin struct{ Build, Arguments digest }

var ownOrigin = sync.OnceValue(func() origin {
	return origin{sha256.Sum256(buildID()), sha256.Sum256(fmt.Appendf(nil, "%q", os.Args[min(1, len(os.Args)):]))}
})

// buildID returns nil for a program that was linked without one.
func buildID() []byte {
	file, err := elf.Open("/proc/self/exe")
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	section := file.Section(".note.go.buildid")
	if section == nil {
		return nil
	}
	id, _ := section.Data()
	return id
}

// closureUse is what this process has done with the closures of one name and one journal.
type closureUse struct {
	// last is the latest closure, which this keeps alive so that no other can get its address. Its number is count.
	last  unsafe.Pointer
	count int
	// firstUser holds the number of the first closure that has had each task.
	firstUser map[digest]int
}

type closureKey struct {
	journal  string
	function digest
}

var closureUses = struct {
	sync.Mutex
	byKey map[closureKey]*closureUse
}{byKey: map[closureKey]*closureUse{}}

// separateFromOtherClosures gives a new ID to each task that this process has given to another closure
// of f's name, so that it inherits neither results nor deaths. It returns the former IDs by task.
func separateFromOtherClosures(journal string, f function, ids []digest) (shared map[int]digest) {
	journal, _ = filepath.Abs(journal)
	folder, err := filepath.EvalSymlinks(filepath.Dir(journal))
	if err == nil {
		journal = filepath.Join(folder, filepath.Base(journal))
	}
	shared = map[int]digest{}
	closureUses.Lock()
	defer closureUses.Unlock()
	key := closureKey{journal, f.id}
	use := closureUses.byKey[key]
	if use == nil {
		use = &closureUse{firstUser: map[digest]int{}}
		closureUses.byKey[key] = use
	}
	if use.last != f.address {
		use.last, use.count = f.address, use.count+1
	}
	for task, id := range ids {
		switch use.firstUser[id] {
		case 0:
			use.firstUser[id] = use.count
		case use.count:
		default:
			shared[task], ids[task] = id, sha256.Sum256(fmt.Append(id[:], use.count))
		}
	}
	return shared
}
