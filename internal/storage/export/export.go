// Package export writes an item of a checkpoint in the format of NumPy or of VTK.
// Both take the stored bytes as they are, so an export only puts a text before and after them.
// [Replace] gives the result its name once it is whole.
package export

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
)

// Format returns what stands before and after an item's data in a file, or why that cannot hold the item.
type Format func(item checkpointfile.Item) (before, after []byte, err error)

// FormatOf returns the format that the extension of a file's name stands for.
func FormatOf(path string) (Format, error) {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".npy":
		return npy, nil
	case ".vti":
		return vti, nil
	}
	return nil, fmt.Errorf("the output's name must end in .npy or .vti, and %q does not", path)
}

// Write writes the item to w, and verifies its data on the way. After an error, what w has got must be discarded.
func (f Format) Write(w io.Writer, from *checkpointfile.Reader, item checkpointfile.Item) error {
	if item.Element.Code == checkpointfile.EncodedCode || item.Element.Code == checkpointfile.PerRankCode {
		return errors.New("an Encoded or a PerRank holds Go values, which only a Go program can load")
	}
	before, after, err := f(item)
	if err != nil {
		return err
	}
	if _, err := w.Write(before); err != nil {
		return err
	}
	if err := from.Copy(w, item); err != nil {
		return err
	}
	_, err = w.Write(after)
	return err
}

// Printable returns a name as it is if that is plain to see, and otherwise as a Go string, in quotes.
// No two names give the same text, and neither a terminal nor XML refuses any of its characters.
func Printable(name string) string {
	hidden := strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsPrint(r) })
	if hidden || name == "" || name[0] == '"' || name != strings.TrimSpace(name) || !utf8.ValidString(name) {
		return strconv.Quote(name)
	}
	return name
}

// Shape returns a Block's extents, an array's length, or nothing for a single value.
func Shape(item checkpointfile.Item) []int {
	if item.Single || item.Shape != nil {
		return item.Shape
	}
	return []int{int(item.Length)}
}
