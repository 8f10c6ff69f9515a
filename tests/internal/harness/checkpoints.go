package harness

import (
	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file/checkpoint"
)

// Checkpoints is a series, or one plain file.
type Checkpoints interface {
	Save(items ...checkpoint.Item) error
	Load(items ...checkpoint.Item) error
	Close() error
}

// PlainFile keeps checkpoints in one file.
type PlainFile struct {
	C    *comm.Comm
	Path string
}

// Save is checkpoint.Save.
func (f PlainFile) Save(items ...checkpoint.Item) error {
	return checkpoint.Save(f.C, f.Path, items...)
}

// Load is checkpoint.Load.
func (f PlainFile) Load(items ...checkpoint.Item) error {
	return checkpoint.Load(f.C, f.Path, items...)
}

// Close has nothing to do.
func (PlainFile) Close() error { return nil }

// LoadedFromHosts is what a series says when it has resumed from the hosts' own folders.
const LoadedFromHosts = "loaded the hosts' copy of generation-"
