package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/pool"
	"github.com/mpiguard/mpiguard/win"
)

// trial is something that should work, and what to do if it does not.
type trial struct {
	name, cure string
	run        func(*comm.Comm) error
}

// doctor returns the exit status.
func doctor(args []string) int {
	library := mpi.Library()
	rows := [][]string{{"library", fmt.Sprintf("%s %s (%s)", library.Vendor, library.Version, library.Path)}, {"launcher", launcher()}}
	if err := mpi.Init(mpi.WithErrhandler(errhandler.Return)); err != nil {
		fmt.Println(table(append(rows, []string{"start", "FAULT: " + err.Error()})))
		return 1
	}
	world := mpi.World()
	rows = append(rows, describe(world)...)

	status, folder := 0, cmp.Or(strings.Join(args, ""), ".")
	for _, t := range []trial{
		{"threads", "use an MPI that was built with thread support", tryThreads},
		{"cures", "give that variable that value, in the environment or in Open MPI's parameter file", tryCures},
		{"message", "choose another transport, such as OMPI_MCA_pml=ob1 or UCX_TLS=self,sm,tcp", tryMessage},
		{"truncation", "see the cures above, or choose another transport", tryTruncation},
		{"window", "give /dev/shm more room; on Open MPI 4 between hosts, set OMPI_MCA_osc=sm,ucx", tryWindow},
		{"file", "name a folder that all ranks can write to: mpirun-demo doctor DIR", func(c *comm.Comm) error { return tryFile(c, folder) }},
	} {
		if err := world.Agree(t.run(world)); err != nil {
			rows, status = append(rows, []string{t.name, "FAULT: " + err.Error()}, []string{"", "cure: " + t.cure}), 1
		} else {
			rows = append(rows, []string{t.name, "ok"})
		}
	}
	say(world, "%s", table(rows))
	if err := mpi.Finalize(); err != nil {
		mpi.Abort(1, err)
	}
	return status
}

func launcher() string {
	parent, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", os.Getppid()))
	switch {
	case os.Getenv("OMPI_COMM_WORLD_SIZE") != "":
		return "Open MPI's (" + parent + ")"
	case os.Getenv("PMI_SIZE") != "":
		return "MPICH's, or another that speaks PMI (" + parent + ")"
	case os.Getenv("PMIX_RANK") != "":
		return "one that speaks PMIx (" + parent + ")"
	}
	return "none; to try several ranks, run mpirun -n 2 mpirun-demo doctor"
}

func describe(world *comm.Comm) [][]string {
	binding := "unknown"
	p, err := pool.New()
	if err == nil {
		binding = fmt.Sprintf("rank 0 may use the cores %v of %s", p.Cores(), mpi.ProcessorName())
	}
	tolerance := "not available; it needs Open MPI 5 and mpirun --with-ft ulfm"
	if ulfm.Available() {
		tolerance = "available"
	}
	library := mpi.Library()
	foreign := "NOT seen, as with a static MPI library or the build tag nointerpose: they are no progress, and are missing from reports"
	if mpi.SeesForeignCalls() {
		foreign = "seen: they are progress, and appear in reports"
	}
	rows := [][]string{{"ranks", fmt.Sprint(world.Size())}, {"hosts", describeHosts(world)}, {"thread level", library.ThreadLevel}, {"binding", binding}, {"ULFM", tolerance}}
	rows = append(rows, []string{"foreign calls", foreign})
	for _, quirk := range library.Quirks {
		text := strings.TrimSuffix(quirk.Fault+": "+quirk.Setting, ": ")
		if !quirk.Cured {
			text += ", which is NOT in force"
		}
		rows = append(rows, []string{"quirk", text})
	}
	return rows
}

// describeHosts says what the trials show: they pass data round a ring of all ranks.
func describeHosts(world *comm.Comm) string {
	host, err := world.SplitShared()
	if err != nil {
		return "unknown: " + err.Error()
	}
	err = host.Free()
	if err != nil || host.Size() == world.Size() {
		return "one, so the trials say nothing of the network; run on two hosts for that"
	}
	return "several, so the trials cross the network"
}

func tryThreads(*comm.Comm) error {
	level := mpi.Library().ThreadLevel
	if level != "MPI_THREAD_MULTIPLE" {
		return fmt.Errorf("at %s there are no events between ranks and no hang reports", level)
	}
	return nil
}

func tryCures(*comm.Comm) error {
	for _, quirk := range mpi.Library().Quirks {
		if !quirk.Cured {
			return fmt.Errorf("%s is not in force, so %s", quirk.Setting, quirk.Fault)
		}
	}
	return nil
}

func expect(got, want int) error {
	if got != want {
		return fmt.Errorf("%d arrived instead of %d", got, want)
	}
	return nil
}

func neighbours(c *comm.Comm) (previous, next int) {
	return (c.Rank() + c.Size() - 1) % c.Size(), (c.Rank() + 1) % c.Size()
}

func tryMessage(c *comm.Comm) error {
	previous, next := neighbours(c)
	got := []int{-1}
	_, err := comm.Sendrecv(c, []int{c.Rank()}, next, 0, got, previous, 0)
	return cmp.Or(err, expect(got[0], previous))
}

// tryTruncation receives into the start of a buffer that could take the whole message.
func tryTruncation(c *comm.Comm) error {
	const room = 8
	previous, next := neighbours(c)
	var faults []error
	for _, length := range []int{64, 16 << 10, 1 << 20} {
		whole := make([]byte, length)
		_, err := comm.Sendrecv(c, bytes.Repeat([]byte{1}, length), next, 0, whole[:room], previous, 0)
		if slices.Contains(whole[room:], 1) {
			faults = append(faults, fmt.Errorf("%d bytes from rank %d were written past a buffer of %d", length, previous, room))
		} else if !errors.Is(err, errhandler.ErrTruncate) {
			faults = append(faults, cmp.Or(err, fmt.Errorf("%d bytes from rank %d were cut without an error", length, previous)))
		}
	}
	return cmp.Or(faults...)
}

func tryWindow(c *comm.Comm) error {
	w, mine, err := win.Allocate[int](c, 1)
	if err != nil {
		return err
	}
	previous, next := neighbours(c)
	err = errors.Join(w.Fence(), win.Put(w, []int{c.Rank() + 1}, next, 0), w.Fence())
	return cmp.Or(err, expect(mine[0], previous+1), w.Free())
}

func tryFile(c *comm.Comm, folder string) error {
	pid := []int{os.Getpid()}
	if err := comm.Bcast(c, pid, 0); err != nil {
		return err
	}
	f, err := file.Open(c, filepath.Join(folder, fmt.Sprint(".mpirun-demo-", pid[0])), file.ReadWrite|file.Create|file.Excl|file.DeleteOnClose)
	if err != nil {
		return err
	}
	previous, _ := neighbours(c)
	got := []int64{-1}
	_, written := file.WriteAtAll(f, []int64{int64(c.Rank())}, int64(cellBytes*c.Rank()))
	synced := f.Sync()
	_, read := file.ReadAtAll(f, got, int64(cellBytes*previous))
	return cmp.Or(written, synced, read, expect(int(got[0]), previous), f.Close())
}
