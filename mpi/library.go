package mpi

import (
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/interpose"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

var (
	opWtime         = call.Define("Wtime", call.Local)
	opWtick         = call.Define("Wtick", call.Local)
	opAppNum        = call.Define("AppNum", call.Local)
	opProcessorName = call.Define("ProcessorName", call.Local)
)

// Running tells whether [Init] has succeeded and [Finalize] has not. Local;
// MPI_Initialized and MPI_Finalized.
func Running() bool { return core.Running() }

// Wtime returns the seconds since some moment in the past. Local; MPI_Wtime.
func Wtime() float64 { return query(opWtime, native.Wtime) }

// Wtick returns the resolution of [Wtime]. Local; MPI_Wtick.
func Wtick() float64 { return query(opWtick, native.Wtick) }

// ProcessorName returns the name of this rank's host. Local; MPI_Get_processor_name.
func ProcessorName() string { return query(opProcessorName, native.ProcessorName) }

// AppNum returns the place of this rank's program on the launcher's command line, from 0, as in
// "mpirun -n 4 ocean : -n 2 ice". It is 0 if the launcher does not tell. Local; MPI_APPNUM.
func AppNum() int { return query(opAppNum, native.AppNum) }

func query[T any](op *call.Op, ask func() T) (answer T) {
	_ = core.ObjectOf(world).Do(op.Plain(), func(*core.Base) error { answer = ask(); return nil })
	return answer
}

// SeesForeignCalls tells whether the MPI calls of C, C++ and Fortran code in this process count as ours
// do. They do not with a static MPI library, one that was loaded before the Go code, or the build tag nointerpose. Local; no MPI call.
func SeesForeignCalls() bool { return interpose.Sees() }

// LibraryInfo describes the MPI library that the program has loaded.
type LibraryInfo struct {
	// Vendor is "Open MPI", "MPICH", "MVAPICH", "Intel MPI", or another library's own banner.
	Vendor, Version, Path string
	// ThreadLevel is a name such as "MPI_THREAD_MULTIPLE", or "" unless MPI is running.
	ThreadLevel string
	Quirks      []Quirk
}

// Quirk is a fault of the library that mpiguard works around.
type Quirk struct {
	Fault string
	// Setting is the cure, as NAME=value, if it is a variable that MPI reads at its start.
	Setting string
	// Cured is false if that variable has a value that undoes it, or some rank lacks it.
	Cured bool
}

// Library describes the library. It works before [Init] too. Local;
// MPI_Get_library_version and MPI_Query_thread.
func Library() LibraryInfo {
	linked := native.Linked()
	info := LibraryInfo{Vendor: linked.Vendor, Version: linked.Version, Path: linked.Path}
	_ = core.UseMPI(func() error { info.ThreadLevel = native.ThreadLevel(); return nil })
	for _, q := range native.Quirks() {
		quirk := Quirk{Fault: q.Fault, Cured: q.WhyNotCured() == ""}
		if q.Variable != "" {
			quirk.Setting = q.Variable + "=" + q.Value
		}
		info.Quirks = append(info.Quirks, quirk)
	}
	return info
}
