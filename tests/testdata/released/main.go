// This program is written against the first release, and uses every name of it.
// It must build and run unchanged with every later one.
package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"testing"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
	"github.com/mpiguard/mpiguard/mpi/pool"
	"github.com/mpiguard/mpiguard/win"
)

// T stands for any element type.
type T float64

func sum[E comm.Elem](c *comm.Comm, mine E) (E, error) {
	cell := []E{mine}
	err := comm.Allreduce(c, cell, cell, comm.Sum)
	return cell[0], err
}

func main() {
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		total, err := sum(world, T(world.Rank()))
		fmt.Println("the sum is", total)
		return err
	}, mpi.WithParam("errhandler", "fatal"), mpi.WithParam("check", "on"), mpi.WithParam("hang_report", "60s"), mpi.WithParam("hang_timeout", "off"),
		mpi.WithParam("report_dir", ""), mpi.WithParam("fatal_signals", "SEGV"), mpi.WithParam("poll_interval", "40ms"), mpi.WithParam("peers", "on"),
		mpi.WithParam("debug", "off"))
}

// Package f2c.
var (
	_ *error = &f2c.ErrInvalid
	_ *error = &f2c.ErrStale
	_ map[f2c.Fint]bool
	_ map[f2c.Index]bool
	_ *f2c.Table[T]
	_ func(*f2c.Table[T], T) f2c.Index          = (*f2c.Table[T]).Add
	_ func(*f2c.Table[T], f2c.Index) (T, error) = (*f2c.Table[T]).Get
	_ func(*f2c.Table[T], f2c.Index) (T, error) = (*f2c.Table[T]).Remove
	_ func(*f2c.Table[T]) int                   = (*f2c.Table[T]).Len
	_ func(*f2c.Table[T]) []T                   = (*f2c.Table[T]).Values
)

// Package errhandler.
var (
	_ map[errhandler.Class]bool
	_ func(errhandler.Class) string          = (errhandler.Class).Error
	_ func(errhandler.Class, error) bool     = (errhandler.Class).Is
	_ func(errhandler.Class) ([]byte, error) = (errhandler.Class).MarshalText
	_ func(*errhandler.Class, []byte) error  = (*errhandler.Class).UnmarshalText
	_ *errhandler.Error
	_ = errhandler.Error(struct {
		Class  errhandler.Class
		Op     string
		Object string
		Rank   int
		Code   int
		Err    error
		Ranks  []int
		Stack  []uintptr
	}{})
	_ func(*errhandler.Error) string               = (*errhandler.Error).Error
	_ func(*errhandler.Error) error                = (*errhandler.Error).Unwrap
	_ func(*errhandler.Error, error) bool          = (*errhandler.Error).Is
	_ func(*errhandler.Error, any) bool            = (*errhandler.Error).As
	_ func(*errhandler.Error) slog.Value           = (*errhandler.Error).LogValue
	_ **errhandler.Handler                         = &errhandler.Fatal
	_ func(f2c.Index) (*errhandler.Handler, error) = errhandler.FromIndex
	_ map[errhandler.Handler]bool
	_ func(*errhandler.Handler) string                             = (*errhandler.Handler).Name
	_ func(*errhandler.Handler) f2c.Index                          = (*errhandler.Handler).Index
	_ func(*errhandler.Handler) error                              = (*errhandler.Handler).Free
	_ func(string, func(T, *errhandler.Error)) *errhandler.Handler = errhandler.New[T]
	_ func(string) errhandler.Class                                = errhandler.NewClass
	_ **errhandler.Handler                                         = &errhandler.Null
	_ **errhandler.Handler                                         = &errhandler.Return
	_ map[errhandler.Slot[T]]bool
	_ func(*errhandler.Slot[T]) *errhandler.Handler        = (*errhandler.Slot[T]).Get
	_ func(*errhandler.Slot[T], *errhandler.Handler) error = (*errhandler.Slot[T]).Set
	_ func(*errhandler.Slot[T])                            = (*errhandler.Slot[T]).Release
	_ func(*errhandler.Slot[T], T, error) error            = (*errhandler.Slot[T]).Raise
	_ **errhandler.Handler                                 = &errhandler.Throw
	_ func(func() error) error                             = errhandler.Try
	_                                                      = []errhandler.Class{
		errhandler.ErrABI, errhandler.ErrAccess, errhandler.ErrAmode, errhandler.ErrArg, errhandler.ErrAssert,
		errhandler.ErrBadFile, errhandler.ErrBase, errhandler.ErrBuffer, errhandler.ErrBusy, errhandler.ErrComm,
		errhandler.ErrConversion, errhandler.ErrCount, errhandler.ErrDims, errhandler.ErrDisp, errhandler.ErrDupDatarep,
		errhandler.ErrErrhandler, errhandler.ErrFile, errhandler.ErrFileExists, errhandler.ErrFileInUse, errhandler.ErrFreed,
		errhandler.ErrGroup, errhandler.ErrIO, errhandler.ErrInStatus, errhandler.ErrInfo, errhandler.ErrInfoKey,
		errhandler.ErrInfoNoKey, errhandler.ErrInfoValue, errhandler.ErrIntern, errhandler.ErrKeyval, errhandler.ErrLockType,
		errhandler.ErrName, errhandler.ErrNoMem, errhandler.ErrNoSpace, errhandler.ErrNoSuchFile, errhandler.ErrNotRunning,
		errhandler.ErrNotSame, errhandler.ErrOp, errhandler.ErrOther, errhandler.ErrPending, errhandler.ErrPort,
		errhandler.ErrProcAborted, errhandler.ErrProcFailed, errhandler.ErrProcFailedPending, errhandler.ErrQuota, errhandler.ErrRMAAttach,
		errhandler.ErrRMAConflict, errhandler.ErrRMAFlavor, errhandler.ErrRMARange, errhandler.ErrRMAShared, errhandler.ErrRMASync,
		errhandler.ErrRank, errhandler.ErrReadOnly, errhandler.ErrRequest, errhandler.ErrRevoked, errhandler.ErrRoot,
		errhandler.ErrService, errhandler.ErrSession, errhandler.ErrSize, errhandler.ErrSpawn, errhandler.ErrTag,
		errhandler.ErrTopology, errhandler.ErrTruncate, errhandler.ErrType, errhandler.ErrUnknown, errhandler.ErrUnsupportedDatarep,
		errhandler.ErrUnsupportedOperation, errhandler.ErrValueTooLarge, errhandler.ErrWin,
	}
)

// Package comm.
var (
	_ func(*comm.Comm, []T, []T) error               = comm.Allgather[T]
	_ func(*comm.Comm, []T, []T, []int) error        = comm.Allgatherv[T]
	_ func(*comm.Comm, []T, []T, comm.Op) error      = comm.Allreduce[T]
	_ func(*comm.Comm, []T, []T) error               = comm.Alltoall[T]
	_ func(*comm.Comm, []T, []int, []T, []int) error = comm.Alltoallv[T]
	_ *comm.Batch
	_ func(*comm.Batch) error                  = (*comm.Batch).Start
	_ func(*comm.Batch, context.Context) error = (*comm.Batch).Wait
	_ func(*comm.Batch, context.Context) error = (*comm.Batch).Run
	_ func(*comm.Batch) error                  = (*comm.Batch).Free
	_ func(*comm.Comm, []T, int) error         = comm.Bcast[T]
	_ *comm.Comm
	_ func(*comm.Comm) error                                     = (*comm.Comm).Barrier
	_ func(*comm.Comm) int                                       = (*comm.Comm).Rank
	_ func(*comm.Comm) int                                       = (*comm.Comm).Size
	_ func(*comm.Comm) int                                       = (*comm.Comm).MaxTag
	_ func(*comm.Comm) string                                    = (*comm.Comm).Name
	_ func(*comm.Comm, string) error                             = (*comm.Comm).SetName
	_ func(*comm.Comm) *errhandler.Handler                       = (*comm.Comm).Errhandler
	_ func(*comm.Comm, *errhandler.Handler) error                = (*comm.Comm).SetErrhandler
	_ func(*comm.Comm, error) error                              = (*comm.Comm).CallErrhandler
	_ func(*comm.Comm) f2c.Index                                 = (*comm.Comm).Index
	_ func(*comm.Comm) (f2c.Fint, error)                         = (*comm.Comm).Fortran
	_ func(*comm.Comm, error) error                              = (*comm.Comm).Agree
	_ func(*comm.Comm) (*comm.Comm, error)                       = (*comm.Comm).Dup
	_ func(*comm.Comm, int, int) (*comm.Comm, error)             = (*comm.Comm).Split
	_ func(*comm.Comm) (*comm.Comm, error)                       = (*comm.Comm).SplitShared
	_ func(*comm.Comm, []int) (*comm.Comm, error)                = (*comm.Comm).Create
	_ func(*comm.Comm) error                                     = (*comm.Comm).Free
	_ func(*comm.Comm) (*comm.Request, error)                    = (*comm.Comm).Ibarrier
	_ func(*comm.Comm, []T, []T, comm.Op) error                  = comm.Exscan[T]
	_ func(f2c.Fint) (*comm.Comm, error)                         = comm.FromFortran
	_ func(f2c.Index) (*comm.Comm, error)                        = comm.FromIndex
	_ func(*comm.Comm, []T, []T, int) error                      = comm.Gather[T]
	_ func(*comm.Comm, []T, []T, []int, int) error               = comm.Gatherv[T]
	_ func(*comm.Comm, []T, []T, comm.Op) (*comm.Request, error) = comm.Iallreduce[T]
	_ func(*comm.Comm, []T, int) (*comm.Request, error)          = comm.Ibcast[T]
	_ func(*comm.Comm, int, int) (comm.Status, bool, error)      = comm.Iprobe[T]
	_ func(*comm.Comm, []T, int, int) (*comm.Request, error)     = comm.Irecv[T]
	_ func(*comm.Comm, []T, int, int) (*comm.Request, error)     = comm.Isend[T]
	_ func(...*comm.Request) (*comm.Batch, error)                = comm.NewBatch
	_ map[comm.Op]bool
	_ func(comm.Op) string                                   = (comm.Op).String
	_ func(*comm.Comm, int, int) (comm.Status, error)        = comm.Probe[T]
	_ func(*comm.Comm, []T, int, int) (comm.Status, error)   = comm.Recv[T]
	_ func(*comm.Comm, int, int) ([]T, comm.Status, error)   = comm.RecvAlloc[T]
	_ func(*comm.Comm, []T, int, int) (*comm.Request, error) = comm.RecvInit[T]
	_ func(*comm.Comm, []T, []T, comm.Op, int) error         = comm.Reduce[T]
	_ map[comm.Request]bool
	_ func(*comm.Request) error                                           = (*comm.Request).Start
	_ func(*comm.Request) error                                           = (*comm.Request).Free
	_ func(*comm.Request) error                                           = (*comm.Request).Cancel
	_ func(*comm.Request, context.Context) (comm.Status, error)           = (*comm.Request).Wait
	_ func(*comm.Request) (comm.Status, bool, error)                      = (*comm.Request).Test
	_ func(*comm.Comm, []T, []T, comm.Op) error                           = comm.Scan[T]
	_ func(*comm.Comm, []T, []T, int) error                               = comm.Scatter[T]
	_ func(*comm.Comm, []T, []int, []T, int) error                        = comm.Scatterv[T]
	_ func(*comm.Comm, []T, int, int) error                               = comm.Send[T]
	_ func(*comm.Comm, []T, int, int) (*comm.Request, error)              = comm.SendInit[T]
	_ func(*comm.Comm, []T, int, int, []T, int, int) (comm.Status, error) = comm.Sendrecv[T]
	_ func(*comm.Comm, []T, int, int) error                               = comm.Ssend[T]
	_ map[comm.Status]bool
	_ = comm.Status(struct {
		Source    int
		Tag       int
		Count     int
		Cancelled bool
	}{})
	_ func(context.Context, ...*comm.Request) error                     = comm.WaitAll
	_ func(context.Context, ...*comm.Request) (int, comm.Status, error) = comm.WaitAny
	_                                                                   = []int32{
		comm.AnySource, comm.AnyTag, comm.ProcNull, comm.Undefined,
	}
	_ = []comm.Op{
		comm.BitAnd, comm.BitOr, comm.BitXor, comm.LogicalAnd, comm.LogicalOr,
		comm.LogicalXor, comm.Max, comm.Min, comm.NoOp, comm.Prod,
		comm.Replace, comm.Sum,
	}
)

// Package ulfm.
var (
	_ func(*comm.Comm, bool) (bool, error)                                             = ulfm.Agree
	_ func() bool                                                                      = ulfm.Available
	_ func(*comm.Comm) ([]int, error)                                                  = ulfm.Failed
	_ func(*comm.Comm) error                                                           = ulfm.Revoke
	_ func(context.Context, *comm.Comm, func(context.Context, *comm.Comm) error) error = ulfm.Run
	_ func(*comm.Comm) (*comm.Comm, error)                                             = ulfm.Shrink
)

// Package win.
var (
	_ func(*win.Win, []T, int, int, comm.Op) error    = win.Accumulate[T]
	_ func(*comm.Comm, int) (*win.Win, []T, error)    = win.Allocate[T]
	_ func(*comm.Comm, int) (*win.Win, []T, error)    = win.AllocateShared[T]
	_ func(*win.Win, T, T, int, int) (T, error)       = win.CompareAndSwap[T]
	_ func(*comm.Comm, []T) (*win.Win, error)         = win.Create[T]
	_ func(*win.Win, T, int, int, comm.Op) (T, error) = win.FetchAndOp[T]
	_ func(f2c.Fint) (*win.Win, error)                = win.FromFortran
	_ func(f2c.Index) (*win.Win, error)               = win.FromIndex
	_ func(*win.Win, []T, int, int) error             = win.Get[T]
	_ map[win.LockType]bool
	_ func(*win.Win, []T, int, int) error = win.Put[T]
	_ func(*win.Win, int) ([]T, error)    = win.Shared[T]
	_ *win.Win
	_ func(*win.Win) error                      = (*win.Win).Fence
	_ func(*win.Win, win.LockType, int) error   = (*win.Win).Lock
	_ func(*win.Win, int) error                 = (*win.Win).Unlock
	_ func(*win.Win, int) error                 = (*win.Win).Flush
	_ func(*win.Win) error                      = (*win.Win).LockAll
	_ func(*win.Win) error                      = (*win.Win).UnlockAll
	_ func(*win.Win) error                      = (*win.Win).FlushAll
	_ func(*win.Win) error                      = (*win.Win).Sync
	_ func(*win.Win) string                     = (*win.Win).Name
	_ func(*win.Win, string) error              = (*win.Win).SetName
	_ func(*win.Win) *errhandler.Handler        = (*win.Win).Errhandler
	_ func(*win.Win, *errhandler.Handler) error = (*win.Win).SetErrhandler
	_ func(*win.Win, error) error               = (*win.Win).CallErrhandler
	_ func(*win.Win) f2c.Index                  = (*win.Win).Index
	_ func(*win.Win) (f2c.Fint, error)          = (*win.Win).Fortran
	_ func(*win.Win) error                      = (*win.Win).Free
	_                                           = []win.LockType{
		win.LockExclusive, win.LockShared,
	}
)

// Package file.
var (
	_ *file.Block
	_ = file.Block(struct {
		Shape []int
		Start []int
		Count []int
	}{})
	_ func() *errhandler.Handler = file.DefaultErrhandler
	_ func(string) error         = file.Delete
	_ *file.File
	_ func(*file.File) error                      = (*file.File).Close
	_ func(*file.File) error                      = (*file.File).Sync
	_ func(*file.File, int64) error               = (*file.File).Truncate
	_ func(*file.File) (int64, error)             = (*file.File).Size
	_ func(*file.File) string                     = (*file.File).Name
	_ func(*file.File, string) error              = (*file.File).SetName
	_ func(*file.File) *errhandler.Handler        = (*file.File).Errhandler
	_ func(*file.File, *errhandler.Handler) error = (*file.File).SetErrhandler
	_ func(*file.File, error) error               = (*file.File).CallErrhandler
	_ func(*file.File) f2c.Index                  = (*file.File).Index
	_ func(*file.File) (f2c.Fint, error)          = (*file.File).Fortran
	_ func(*file.File) (file.Hints, error)        = (*file.File).Hints
	_ func(*file.File) io.ReaderAt                = (*file.File).ReaderAt
	_ func(*file.File) io.WriterAt                = (*file.File).WriterAt
	_ func(f2c.Fint) (*file.File, error)          = file.FromFortran
	_ func(f2c.Index) (*file.File, error)         = file.FromIndex
	_ *file.Hints
	_ func(file.Hints, *comm.Comm, string, file.Mode) (*file.File, error) = (file.Hints).Open
	_ map[file.Mode]bool
	_ func(*comm.Comm, string, file.Mode) (*file.File, error) = file.Open
	_ func(*file.File, []T, int64) (int, error)               = file.ReadAt[T]
	_ func(*file.File, []T, int64) (int, error)               = file.ReadAtAll[T]
	_ func(*errhandler.Handler) error                         = file.SetDefaultErrhandler
	_ func(*file.File, int64, file.Block) error               = file.SetView[T]
	_ func(*file.File, []T, int64) (int, error)               = file.WriteAt[T]
	_ func(*file.File, []T, int64) (int, error)               = file.WriteAtAll[T]
	_                                                         = []file.Mode{
		file.Create, file.DeleteOnClose, file.Excl, file.ReadOnly, file.ReadWrite,
		file.WriteOnly,
	}
)

// Package checkpoint.
var (
	_ func(string, []T) checkpoint.Item = checkpoint.Array[T]
	_ map[checkpoint.Entry]bool
	_ = checkpoint.Entry(struct {
		Name   string
		Type   string
		Length int
	}{})
	_ *errhandler.Class = &checkpoint.ErrDamaged
	_ map[checkpoint.Item]bool
	_ func(*comm.Comm, string) ([]checkpoint.Entry, error) = checkpoint.List
	_ func(*comm.Comm, string, ...checkpoint.Item) error   = checkpoint.Load
	_ func(*comm.Comm, string, ...checkpoint.Item) error   = checkpoint.Save
	_ func(string, *T) checkpoint.Item                     = checkpoint.Value[T]
)

// Package mpi.
var (
	_ func(int, error) = mpi.Abort
	_ map[mpi.Action]bool
	_ func() []string = mpi.Environ
	_ map[mpi.Event]bool
	_ = mpi.Event(struct {
		Kind   mpi.EventKind
		Source int
		Signal os.Signal
		Err    error
	}{})
	_ map[mpi.EventKind]bool
	_ func() error              = mpi.Finalize
	_ func(...mpi.Option) error = mpi.Init
	_ func() bool               = mpi.Interrupted
	_ func() mpi.LibraryInfo    = mpi.Library
	_ *mpi.LibraryInfo
	_ = mpi.LibraryInfo(struct {
		Vendor      string
		Version     string
		Path        string
		ThreadLevel string
		Quirks      []mpi.Quirk
	}{})
	_ func(error) error                       = mpi.Notify
	_ func(func(mpi.Event) mpi.Action) func() = mpi.OnEvent
	_ func(func() error)                      = mpi.OnFinalize
	_ map[mpi.Option]bool
	_ map[mpi.Param]bool
	_ = mpi.Param(struct {
		Name    string
		Type    string
		Default string
		Help    string
		Value   string
		Source  string
	}{})
	_ func() []mpi.Param = mpi.Params
	_ func() string      = mpi.ProcessorName
	_ map[mpi.Quirk]bool
	_ = mpi.Quirk(struct {
		Fault   string
		Setting string
		Cured   bool
	}{})
	_ func(func(context.Context, *comm.Comm) error, ...mpi.Option) = mpi.Run
	_ func() bool                                                  = mpi.Running
	_ func() *comm.Comm                                            = mpi.Self
	_ func(*errhandler.Handler) mpi.Option                         = mpi.WithErrhandler
	_ func(string, string) mpi.Option                              = mpi.WithParam
	_ func() *comm.Comm                                            = mpi.World
	_ func() float64                                               = mpi.Wtick
	_ func() float64                                               = mpi.Wtime
	_                                                              = []mpi.EventKind{
		mpi.Died, mpi.Notified, mpi.Signaled,
	}
	_ = []mpi.Action{
		mpi.Handled, mpi.Pass, mpi.Stop,
	}
)

// Package pool.
var (
	_ func(...int) (*pool.Pool, error) = pool.New
	_ *pool.Pool
	_ func(*pool.Pool) []int                                                  = (*pool.Pool).Cores
	_ func(*pool.Pool, context.Context, ...func(context.Context) error) error = (*pool.Pool).Run
	_ func(*pool.Pool) error                                                  = (*pool.Pool).Unpin
	_ func(*pool.Pool) error                                                  = (*pool.Pool).Close
	_ func(context.Context, ...func(context.Context) error) error             = pool.Run
	_ map[pool.TaskError]bool
	_ = pool.TaskError(struct {
		Task int
		Err  error
	}{})
	_ func(*pool.TaskError) string = (*pool.TaskError).Error
	_ func(*pool.TaskError) error  = (*pool.TaskError).Unwrap
)

// Package mpitest.
var (
	_ func(testing.TB, int, ...string) *exec.Cmd                  = mpitest.Command
	_ func(*testing.T, int, func(t *testing.T, world *comm.Comm)) = mpitest.Run
)
