//go:build cgo

package native

import (
	"os"
	"runtime/debug"
	"slices"
	"strings"
)

// Quirk is a fault of an MPI library, and its cure.
type Quirk struct {
	Fault string
	// Variable and Value are the cure, if that is a setting read by MPI_Init.
	Variable, Value string
	// Unsafe says that memory can be overwritten without the cure.
	Unsafe bool

	applies func(Library) bool
}

func openMPI(l Library) bool  { return l.Vendor == OpenMPI }
func openMPI4(l Library) bool { return openMPI(l) && l.Major < 5 }
func openMPI5(l Library) bool { return openMPI(l) && l.Major >= 5 }
func mpich(l Library) bool    { return !openMPI(l) }
func mpich4(l Library) bool   { return mpich(l) && l.Major < 5 }
func mpich5(l Library) bool   { return mpich(l) && l.Major >= 5 }

// mpich40 is known to speak version 1 of the launcher's protocol.
func mpich40(l Library) bool {
	return mpich(l) && strings.HasPrefix(l.Version, "4.0") && !strings.Contains(l.Details, "--with-pmi")
}

func withULFM(Library) bool { return ULFM() }

// A cure that takes code is in quirks_cure.go or quirks*.c, unless every library gets it.
var quirks = []Quirk{
	{applies: openMPI4, Unsafe: true, Variable: "OMPI_MCA_btl_vader_single_copy_mechanism", Value: "none",
		Fault: "single copy writes past the buffer of a truncated receive"},
	{applies: openMPI5, Unsafe: true, Variable: "OMPI_MCA_smsc", Value: "^cma,xpmem,knem",
		Fault: "single copy writes past the buffer of a truncated receive"},
	{applies: openMPI, Unsafe: true, Variable: "OMPI_MCA_btl_self_flags", Value: "send,inplace",
		Fault: "a long message to self is written past the buffer of a truncated receive"},
	{applies: openMPI, Fault: "a short message to self is truncated without an error: it is sent synchronously, from a copy"},
	{applies: openMPI, Fault: "vector sums of 8- and 16-bit integers saturate: reductions use our own operation, and Accumulate goes in short pieces"},
	{applies: openMPI, Fault: "a long path overflows a buffer in MPI_File_open: its folder is passed by descriptor"},
	{applies: openMPI4, Fault: "a file name of one character fails: ./ is put in front"},
	{applies: openMPI4, Fault: "a write to a full disk succeeds with a short count: counts are checked"},
	{applies: openMPI4, Fault: "MPI_Waitall hangs if a request has already failed: requests are tested one by one"},
	{applies: withULFM, Variable: "OMPI_MCA_coll", Value: "^han",
		Fault: "after a death, the han collectives give wrong sums across hosts"},
	{applies: withULFM, Variable: "OMPI_MCA_async_mpi_finalize", Value: "1",
		Fault: "after a death, MPI_Finalize can hang"},
	{applies: withULFM, Fault: "a collective can report a death as MPI_ERR_OTHER: the communicator is asked for the cause"},
	{applies: withULFM, Fault: "revoking a communicator crashes a rank that is still making it: all ranks meet first"},
	{applies: mpich4, Fault: "an access lands too low in a window that does not start at a multiple of 16 bytes: windows are padded"},
	{applies: mpich40, Fault: "MPI_Finalize can hang over TCP: the ranks meet in the launcher, and close their connections without waiting"},
	{applies: mpich4, Fault: "Min and Max take unsigned integers for signed: reductions use our own operation, and windows refuse them"},
	{applies: mpich4, Fault: "a long Reduce in place crashes unless the root is 0: it works from a copy"},
	{applies: mpich4, Fault: "a collective read past the end claims the full count: reads are cut to the file's size"},
	{applies: mpich, Fault: "a failed wait goes to another object's handler: each request raises on its own communicator"},
	{applies: mpich, Fault: "some new communicators do not inherit the handler: it is set on each"},
	{applies: mpich, Fault: "an error's text expires: it is read at once"},
	{applies: mpich, Fault: "MPI_Finalize crashes if a window is left: leaked windows are freed first"},
	{applies: mpich5, Fault: "MPI_Finalize crashes if a long message was never received: such messages are drained and listed"},
	{applies: mpich5, Fault: "the launcher is told of Finalize in an exit handler that Go skips: the library's own are run after MPI_Finalize"},
	{applies: mpich5, Fault: "a failed call returns success after a native handler: the handler records the code"},
	{applies: mpich, Fault: "MPI_Abort asserts inside a native handler: the launcher is told directly"},
	{applies: mpich, Fault: "the launcher can overlook a rank that exits without Finalize: the ranks of a host watch each other"},
	{applies: mpich, Fault: "MPI_Finalize stops locking before it runs callbacks: our Finalize runs ahead of a foreign one"},
	{applies: mpich, Fault: "MPI_Init and UCX take signals from Go: their handlers are removed"},
	{applies: mpich, Fault: "a colon in a file name is taken for a file system's prefix: ufs: is put in front"},
}

// Quirks returns those of the linked library.
func Quirks() []Quirk {
	library := Linked()
	return slices.DeleteFunc(slices.Clone(quirks), func(q Quirk) bool { return !q.applies(library) })
}

// Cured tells whether the environment holds the quirk's cure.
func (q Quirk) Cured() bool {
	value := os.Getenv(q.Variable)
	first, _, _ := strings.Cut(q.Value, ",")
	return q.Variable == "" || value == q.Value || value == first
}

// The cures go in as the program loads, so that they also reach an MPI_Init made
// by another package.
func init() {
	// In a library this runs beside the C main program, which may be in MPI_Init.
	if info, ok := debug.ReadBuildInfo(); ok && slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool {
		return s.Key == "-buildmode" && strings.HasPrefix(s.Value, "c-")
	}) {
		return
	}
	if !Initialized() {
		applyCures()
	}
}

// applyCures leaves alone a variable that the user has set.
func applyCures() {
	for _, q := range Quirks() {
		if q.Variable != "" && os.Getenv(q.Variable) == "" {
			_ = os.Setenv(q.Variable, q.Value)
		}
	}
}
