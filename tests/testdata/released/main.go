// This program is written against the last release, and uses every name and setting of it.
// It must build and run unchanged, unless CHANGELOG.md has the upgrade step for a change.
package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/grid"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
	"github.com/mpiguard/mpiguard/mpi/pool"
	"github.com/mpiguard/mpiguard/mpi/tasks"
	"github.com/mpiguard/mpiguard/win"
)

// T stands for any type that a reduction takes, and V for any other.
type (
	T float64
	V struct{ X, Y int }
)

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
		mpi.WithParam("debug", "off"), mpi.WithParam("seed", "0"), mpi.WithParam("recorder", "on"), mpi.WithParam("value_limit", "1GiB"), mpi.WithParam("inject", "off"))
}

// Package f2c.
var (
	_ *error = &f2c.ErrInvalid
	_ *error = &f2c.ErrStale
	_ map[f2c.Fint]bool
	_ map[f2c.Index]bool
	_ *f2c.Table[V]
	_ func(*f2c.Table[V], V) f2c.Index          = (*f2c.Table[V]).Add
	_ func(*f2c.Table[V], f2c.Index) (V, error) = (*f2c.Table[V]).Get
	_ func(*f2c.Table[V], f2c.Index) (V, error) = (*f2c.Table[V]).Remove
	_ func(*f2c.Table[V]) int                   = (*f2c.Table[V]).Len
	_ func(*f2c.Table[V]) []V                   = (*f2c.Table[V]).Values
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
	_ func(string, func(V, *errhandler.Error)) *errhandler.Handler = errhandler.New[V]
	_ func(string) errhandler.Class                                = errhandler.NewClass
	_ **errhandler.Handler                                         = &errhandler.Null
	_ **errhandler.Handler                                         = &errhandler.Return
	_ map[errhandler.Slot[V]]bool
	_ func(*errhandler.Slot[V]) *errhandler.Handler        = (*errhandler.Slot[V]).Get
	_ func(*errhandler.Slot[V], *errhandler.Handler) error = (*errhandler.Slot[V]).Set
	_ func(*errhandler.Slot[V])                            = (*errhandler.Slot[V]).Release
	_ func(*errhandler.Slot[V], V, error) error            = (*errhandler.Slot[V]).Raise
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
	_ func(*comm.Comm, []V, []V) error                           = comm.Allgather[V]
	_ func(*comm.Comm, []V) ([][]V, error)                       = comm.AllgatherAlloc[V]
	_ func(*comm.Comm, V) ([]V, error)                           = comm.AllgatherValue[V]
	_ func(*comm.Comm, []V, []V, []int) error                    = comm.Allgatherv[V]
	_ func(*comm.Comm, []T, []T, comm.Op) error                  = comm.Allreduce[T]
	_ func(*comm.Comm, []V, []V, func(V, V) V) error             = comm.AllreduceFunc[V]
	_ func(*comm.Comm, []T, []T, comm.Op) (*comm.Request, error) = comm.AllreduceInit[T]
	_ func(*comm.Comm, []V, []V) error                           = comm.Alltoall[V]
	_ func(*comm.Comm, [][]V) ([][]V, error)                     = comm.AlltoallAlloc[V]
	_ func(*comm.Comm, []V, []int, []V, []int) error             = comm.Alltoallv[V]
	_ *comm.Batch
	_ func(*comm.Batch) error                           = (*comm.Batch).Start
	_ func(*comm.Batch, context.Context) error          = (*comm.Batch).Wait
	_ func(*comm.Batch, context.Context) error          = (*comm.Batch).Run
	_ func(*comm.Batch) error                           = (*comm.Batch).Free
	_ func(*comm.Comm, []V, int) error                  = comm.Bcast[V]
	_ func(*comm.Comm, []V, int) (*comm.Request, error) = comm.BcastInit[V]
	_ func(*comm.Comm, *V, int) error                   = comm.BcastValue[V]
	_ *comm.Comm
	_ func(*comm.Comm) error                                            = (*comm.Comm).Barrier
	_ func(*comm.Comm) int                                              = (*comm.Comm).Rank
	_ func(*comm.Comm) int                                              = (*comm.Comm).Size
	_ func(*comm.Comm) int                                              = (*comm.Comm).MaxTag
	_ func(*comm.Comm) string                                           = (*comm.Comm).Name
	_ func(*comm.Comm, string) error                                    = (*comm.Comm).SetName
	_ func(*comm.Comm) *errhandler.Handler                              = (*comm.Comm).Errhandler
	_ func(*comm.Comm, *errhandler.Handler) error                       = (*comm.Comm).SetErrhandler
	_ func(*comm.Comm, error) error                                     = (*comm.Comm).CallErrhandler
	_ func(*comm.Comm) f2c.Index                                        = (*comm.Comm).Index
	_ func(*comm.Comm) (f2c.Fint, error)                                = (*comm.Comm).Fortran
	_ func(*comm.Comm, error) error                                     = (*comm.Comm).Agree
	_ func(*comm.Comm) (*comm.Comm, error)                              = (*comm.Comm).Dup
	_ func(*comm.Comm, int, int) (*comm.Comm, error)                    = (*comm.Comm).Split
	_ func(*comm.Comm) (*comm.Comm, error)                              = (*comm.Comm).SplitShared
	_ func(*comm.Comm, []int) (*comm.Comm, error)                       = (*comm.Comm).Create
	_ func(*comm.Comm) error                                            = (*comm.Comm).Free
	_ func(*comm.Comm) (*comm.Request, error)                           = (*comm.Comm).Ibarrier
	_ func(*comm.Comm, []T, []T, comm.Op) error                         = comm.Exscan[T]
	_ func(f2c.Fint) (*comm.Comm, error)                                = comm.FromFortran
	_ func(f2c.Index) (*comm.Comm, error)                               = comm.FromIndex
	_ func(*comm.Comm, []V, []V, int) error                             = comm.Gather[V]
	_ func(*comm.Comm, []V, int) ([][]V, error)                         = comm.GatherAlloc[V]
	_ func(*comm.Comm, V, int) ([]V, error)                             = comm.GatherValue[V]
	_ func(*comm.Comm, []V, []V, []int, int) error                      = comm.Gatherv[V]
	_ func(*comm.Comm, []V, []V) (*comm.Request, error)                 = comm.Iallgather[V]
	_ func(*comm.Comm, []V, []V, []int) (*comm.Request, error)          = comm.Iallgatherv[V]
	_ func(*comm.Comm, []T, []T, comm.Op) (*comm.Request, error)        = comm.Iallreduce[T]
	_ func(*comm.Comm, []V, []V) (*comm.Request, error)                 = comm.Ialltoall[V]
	_ func(*comm.Comm, []V, []int, []V, []int) (*comm.Request, error)   = comm.Ialltoallv[V]
	_ func(*comm.Comm, []V, int) (*comm.Request, error)                 = comm.Ibcast[V]
	_ func(*comm.Comm, []T, []T, comm.Op) (*comm.Request, error)        = comm.Iexscan[T]
	_ func(*comm.Comm, []V, []V, int) (*comm.Request, error)            = comm.Igather[V]
	_ func(*comm.Comm, []V, []V, []int, int) (*comm.Request, error)     = comm.Igatherv[V]
	_ func(*comm.Comm, int, int) (comm.Status, bool, error)             = comm.Iprobe[V]
	_ func(*comm.Comm, []V, int, int) (*comm.Request, error)            = comm.Irecv[V]
	_ func(*comm.Comm, []T, []T, comm.Op, int) (*comm.Request, error)   = comm.Ireduce[T]
	_ func(*comm.Comm, []T, []T, []int, comm.Op) (*comm.Request, error) = comm.IreduceScatter[T]
	_ func(*comm.Comm, []T, []T, comm.Op) (*comm.Request, error)        = comm.IreduceScatterBlock[T]
	_ func(*comm.Comm, []T, []T, comm.Op) (*comm.Request, error)        = comm.Iscan[T]
	_ func(*comm.Comm, []V, []V, int) (*comm.Request, error)            = comm.Iscatter[V]
	_ func(*comm.Comm, []V, []int, []V, int) (*comm.Request, error)     = comm.Iscatterv[V]
	_ func(*comm.Comm, []V, int, int) (*comm.Request, error)            = comm.Isend[V]
	_ func(*comm.Comm, []V, int, int) (*comm.Request, error)            = comm.Issend[V]
	_ func(*comm.Comm, T) (T, int, error)                               = comm.MaxLoc[T]
	_ func(*comm.Comm, T) (T, int, error)                               = comm.MinLoc[T]
	_ func(...*comm.Request) (*comm.Batch, error)                       = comm.NewBatch
	_ map[comm.Op]bool
	_ func(comm.Op) string                                                = (comm.Op).String
	_ func(*comm.Comm, int, int) (comm.Status, error)                     = comm.Probe[V]
	_ func(*comm.Comm, []V, int, int) (comm.Status, error)                = comm.Recv[V]
	_ func(*comm.Comm, int, int) ([]V, comm.Status, error)                = comm.RecvAlloc[V]
	_ func(*comm.Comm, []V, int, int) (comm.Status, error)                = comm.RecvFull[V]
	_ func(*comm.Comm, []V, int, int) (*comm.Request, error)              = comm.RecvInit[V]
	_ func(context.Context, *comm.Comm, int, int) (V, comm.Status, error) = comm.RecvValue[V]
	_ func(*comm.Comm, []T, []T, comm.Op, int) error                      = comm.Reduce[T]
	_ func(*comm.Comm, []V, []V, func(V, V) V, int) error                 = comm.ReduceFunc[V]
	_ func(*comm.Comm, []T, []T, []int, comm.Op) error                    = comm.ReduceScatter[T]
	_ func(*comm.Comm, []T, []T, comm.Op) error                           = comm.ReduceScatterBlock[T]
	_ map[comm.Request]bool
	_ func(*comm.Request) error                                           = (*comm.Request).Start
	_ func(*comm.Request) error                                           = (*comm.Request).Free
	_ func(*comm.Request) error                                           = (*comm.Request).Cancel
	_ func(*comm.Request, context.Context) (comm.Status, error)           = (*comm.Request).Wait
	_ func(*comm.Request) (comm.Status, bool, error)                      = (*comm.Request).Test
	_ func(*comm.Comm, []T, []T, comm.Op) error                           = comm.Scan[T]
	_ func(*comm.Comm, []V, []V, int) error                               = comm.Scatter[V]
	_ func(*comm.Comm, []V, int) (V, error)                               = comm.ScatterValue[V]
	_ func(*comm.Comm, []V, []int, []V, int) error                        = comm.Scatterv[V]
	_ func(*comm.Comm, []V, int, int) error                               = comm.Send[V]
	_ func(*comm.Comm, []V, int, int) (*comm.Request, error)              = comm.SendInit[V]
	_ func(*comm.Comm, V, int, int) error                                 = comm.SendValue[V]
	_ func(*comm.Comm, []V, int, int, []V, int, int) (comm.Status, error) = comm.Sendrecv[V]
	_ func(*comm.Comm, []V, int, int) error                               = comm.Ssend[V]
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
	_ func(*comm.Comm, bool) (bool, error) = ulfm.Agree
	_ func() bool                          = ulfm.Available
	_ map[ulfm.Config]bool
	_ = ulfm.Config(struct {
		Spares int
	}{})
	_ func(ulfm.Config, context.Context, *comm.Comm, func(context.Context, *comm.Comm) error) error = (ulfm.Config).Run
	_ func(*comm.Comm) ([]int, error)                                                               = ulfm.Failed
	_ func(*comm.Comm) error                                                                        = ulfm.Revoke
	_ func(context.Context, *comm.Comm, func(context.Context, *comm.Comm) error) error              = ulfm.Run
	_ func(*comm.Comm) (*comm.Comm, error)                                                          = ulfm.Shrink
)

// Package win.
var (
	_ func(*win.Win, []T, int, int, comm.Op) error    = win.Accumulate[T]
	_ func(*comm.Comm, int) (*win.Win, []V, error)    = win.Allocate[V]
	_ func(*comm.Comm, int) (*win.Win, []V, error)    = win.AllocateShared[V]
	_ func(*win.Win, T, T, int, int) (T, error)       = win.CompareAndSwap[T]
	_ func(*comm.Comm, []V) (*win.Win, error)         = win.Create[V]
	_ func(*win.Win, T, int, int, comm.Op) (T, error) = win.FetchAndOp[T]
	_ func(f2c.Fint) (*win.Win, error)                = win.FromFortran
	_ func(f2c.Index) (*win.Win, error)               = win.FromIndex
	_ func(*win.Win, []V, int, int) error             = win.Get[V]
	_ map[win.LockType]bool
	_ func(*win.Win, []V, int, int) error = win.Put[V]
	_ func(*win.Win, int) ([]V, error)    = win.Shared[V]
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
	_ func(*file.File, []V, int64) (int, error)               = file.ReadAt[V]
	_ func(*file.File, []V, int64) (int, error)               = file.ReadAtAll[V]
	_ func(*errhandler.Handler) error                         = file.SetDefaultErrhandler
	_ func(*file.File, int64, file.Block) error               = file.SetView[V]
	_ func(*file.File, []V, int64) (int, error)               = file.WriteAt[V]
	_ func(*file.File, []V, int64) (int, error)               = file.WriteAtAll[V]
	_ func(*file.File, []V) (int, error)                      = file.WriteOrdered[V]
	_                                                         = []file.Mode{
		file.Create, file.DeleteOnClose, file.Excl, file.ReadOnly, file.ReadWrite,
		file.Trunc, file.WriteOnly,
	}
)

// Package checkpoint.
var (
	_ func(string, []V) checkpoint.Item             = checkpoint.Array[V]
	_ func(string, []V, file.Block) checkpoint.Item = checkpoint.Block[V]
	_ func(string, *V) checkpoint.Item              = checkpoint.Encoded[V]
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
	_ func(string, *[]V) checkpoint.Item                   = checkpoint.Share[V]
	_ func(string, *V) checkpoint.Item                     = checkpoint.Value[V]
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
	_ func(*comm.Comm) (bool, error)                               = mpi.WindingDown
	_ func(*errhandler.Handler) mpi.Option                         = mpi.WithErrhandler
	_ func(string, string) mpi.Option                              = mpi.WithParam
	_ func() *comm.Comm                                            = mpi.World
	_ func() float64                                               = mpi.Wtick
	_ func() float64                                               = mpi.Wtime
	_                                                              = []mpi.EventKind{
		mpi.Died, mpi.Notified, mpi.Signaled,
	}
	_ = []mpi.Action{
		mpi.Handled, mpi.Pass, mpi.Stop, mpi.WindDown,
	}
)

// Package grid.
var (
	_ *grid.Field[V]
	_ *[]V                                         = &new(grid.Field[V]).Data
	_ *[]int                                       = &new(grid.Field[V]).Strides
	_ func(*grid.Field[V], context.Context) error  = (*grid.Field[V]).Exchange
	_ func(*grid.Field[V]) error                   = (*grid.Field[V]).Start
	_ func(*grid.Field[V], context.Context) error  = (*grid.Field[V]).Wait
	_ func(*grid.Field[V], ...int) *V              = (*grid.Field[V]).At
	_ func(*grid.Field[V], string) checkpoint.Item = (*grid.Field[V]).Item
	_ func(*grid.Field[V]) error                   = (*grid.Field[V]).Free
	_ *grid.Grid
	_ func(*grid.Grid) *comm.Comm                            = (*grid.Grid).Comm
	_ func(*grid.Grid) file.Block                            = (*grid.Grid).Block
	_ func(*grid.Grid, ...int) int                           = (*grid.Grid).Owner
	_ func(*grid.Grid, int, int) (int, int)                  = (*grid.Grid).Shift
	_ func(*grid.Grid) error                                 = (*grid.Grid).Free
	_ func(*comm.Comm, []int, []bool) (*grid.Grid, error)    = grid.New
	_ func(*grid.Grid, grid.Stencil) (*grid.Field[V], error) = grid.NewField[V]
	_ map[grid.Stencil]bool
	_ = grid.Stencil(struct {
		Width   int
		Corners bool
	}{})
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

// Package tasks.
var (
	_ func(context.Context, *comm.Comm, []V, func(context.Context, V) (V, error), ...tasks.Option) ([]tasks.Result[V], error) = tasks.Map[V, V]
	_ *tasks.Option
	_ *tasks.Result[V]
	_ = tasks.Result[V](struct {
		Value V
		Err   error
		Rank  int
		Tries int
	}{})
	_ func(string) tasks.Option        = tasks.WithJournal
	_ func(int) tasks.Option           = tasks.WithRetries
	_ func(time.Duration) tasks.Option = tasks.WithTimeout
)

// Package mpitest.
var (
	_ func(testing.TB, int, ...string) *exec.Cmd = mpitest.Command
	_ map[mpitest.Config]bool
	_ = mpitest.Config(struct {
		ULFM    bool
		Inject  string
		Timeout time.Duration
	}{})
	_ func(mpitest.Config, *testing.T, int, func(*testing.T, *comm.Comm)) = (mpitest.Config).Run
	_ func(*testing.T, int, func(*testing.T, *comm.Comm))                 = mpitest.Run
	_ func(*testing.T, int, func(context.Context, *comm.Comm) error)      = mpitest.Sweep
	_ func(*testing.T) string                                             = mpitest.TempDir
)
