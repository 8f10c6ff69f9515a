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

// TextOf returns the contents of a file.
func TextOf(page string) string { return string(Get(os.ReadFile(page))) }

// Exists tells whether there is such a file.
func Exists(path string) bool { return Second(os.Stat(path)) == nil }

// Touch makes an empty file.
func Touch(t *testing.T, path string) { require.NoError(t, os.WriteFile(path, nil, 0o666)) }
