package file

import (
	"strings"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// Hints are advice for the library, which ignores those that it does not know:
//
//	f, err := file.Hints{"striping_factor": "16"}.Open(world, "out.dat", file.WriteOnly|file.Create)
type Hints map[string]string

// MPI's limit on a key, and the longest value that every library takes.
const maxHintKey, maxHintValue = 255, 255

var opHints = call.Define("Hints", call.Local)

// Hints returns the hints that the library is using. Local; MPI_File_get_info.
func (f *File) Hints() (hints Hints, err error) {
	err = f.object().Do(opHints.Plain(), func(b *core.Base) (err error) {
		hints, err = native.FileHints(b.Handle)
		return err
	})
	return hints, err
}

func (h Hints) check() error {
	bad := func(text string, limit int) bool {
		return text == "" || len(text) > limit || strings.ContainsRune(text, 0)
	}
	for key, value := range h {
		if bad(key, maxHintKey) {
			return core.Refuse(errhandler.ErrInfoKey, "%q must have 1 to %d bytes, and no NUL", key, maxHintKey)
		}
		if bad(value, maxHintValue) {
			return core.Refuse(errhandler.ErrInfoValue, "the value of %q must have 1 to %d bytes, and no NUL", key, maxHintValue)
		}
	}
	return nil
}
