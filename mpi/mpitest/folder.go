package mpitest

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// foldersVariable tells a rank how the names of the test's folders start.
const foldersVariable = "MPITEST_FOLDERS"

var folderPrefix = sync.OnceValue(func() string {
	inherited, isRank := os.LookupEnv(foldersVariable)
	if isRank {
		return inherited
	}
	return filepath.Join(os.TempDir(), "mpitest-"+rand.Text())
})

// TempDir returns the test's folder, which is the same on all ranks, in all its jobs, and
// in the test's own process. It is removed when the test ends. Local; no MPI call.
func TempDir(t *testing.T) string {
	t.Helper()
	folder := folderOf(t)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	_, isRank := os.LookupEnv(callVariable)
	if !isRank {
		removeFoldersAfter(t)
	}
	return folder
}

// folderOf names a test's folder. A subtest's name starts with its parent's, so the parent can remove the folders of subtests that only the ranks ran.
func folderOf(t *testing.T) string {
	folder := folderPrefix()
	for level := range strings.SplitSeq(t.Name(), "/") {
		sum := sha256.Sum256([]byte(level))
		folder += fmt.Sprintf("-%x", sum[:5])
	}
	return folder
}

func removeFoldersAfter(t *testing.T) {
	parent, start := filepath.Split(folderOf(t))
	t.Cleanup(func() {
		entries, _ := os.ReadDir(parent)
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), start) {
				_ = os.RemoveAll(filepath.Join(parent, entry.Name()))
			}
		}
	})
}
