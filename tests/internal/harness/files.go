package harness

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Write writes an executable file, and makes its folder.
func Write(t *testing.T, path, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o777))
}

// ReportFolder returns an empty folder for a job's reports. The sentinels and writers of a job that fails may add a file
// after the launcher has returned. That would fail the removal of a t.TempDir, and so the test; here it only leaves that file behind.
func ReportFolder(t *testing.T) string {
	folder := Get(os.MkdirTemp("", "reports"))
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	return folder
}

// TextOf returns the contents of a file.
func TextOf(page string) string { return string(Get(os.ReadFile(page))) }

// Exists tells whether there is such a file.
func Exists(path string) bool { return Second(os.Stat(path)) == nil }

// Touch makes an empty file.
func Touch(t *testing.T, path string) { require.NoError(t, os.WriteFile(path, nil, 0o666)) }
