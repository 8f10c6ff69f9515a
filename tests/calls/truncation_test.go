package calls

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// guarded returns a buffer in the middle of a larger one, and a check that the rest is untouched.
func guarded(length int) (buf []byte, untouched func() bool) {
	const margin = 1 << 20
	all := make([]byte, 2*margin+length)
	return all[margin : margin+length : margin+length], func() bool {
		clear(all[margin : margin+length])
		return bytes.Count(all, []byte{0}) == len(all)
	}
}

// transports keep to this machine. Each library ignores the others' variables.
func transports() map[string][]string {
	all := map[string][]string{"shared memory": nil}
	if harness.IsOpenMPI() {
		all["TCP"] = []string{"OMPI_MCA_btl=self,tcp", "OMPI_MCA_btl_tcp_if_include=lo"}
		all["UCX"] = []string{"OMPI_MCA_pml=ucx", "OMPI_MCA_pml_ucx_tls=any", "OMPI_MCA_pml_ucx_devices=any"}
		// Only this provider serves ob1 without a card. Its own threads would take the cores from the ranks.
		all["libfabric"] = []string{
			"OMPI_MCA_btl=self,ofi", "OMPI_MCA_btl_ofi_mode=2", "OMPI_MCA_opal_common_ofi_provider_exclude=udp", "FI_PROVIDER=sockets", "FI_SOCKETS_IFACE=lo",
			"OMPI_MCA_btl_ofi_progress_mode=manual", "FI_SOCKETS_PE_WAITTIME=0", "OMPI_MCA_mpi_yield_when_idle=1", "OMPI_MCA_mpi_leave_pinned=1",
		}
	} else if mpi.Library().Vendor != "Intel MPI" {
		all["UCX"] = []string{"MPIR_CVAR_NOLOCAL=1"}
		all["TCP"] = []string{"MPIR_CVAR_NOLOCAL=1", "MPIR_CVAR_CH4_NETMOD=ofi", "FI_PROVIDER=tcp", "FI_TCP_IFACE=lo"}
	}
	// Debian's has no libfabric. The others' UCX cannot use loopback, so the tests on two hosts try its TCP.
	if strings.HasPrefix(mpi.Library().Version, "4.0") {
		all["TCP"] = []string{"MPIR_CVAR_NOLOCAL=1", "UCX_TLS=self,tcp", "UCX_NET_DEVICES=lo"}
	}
	return all
}

// lengths lie on both sides of each power of two at which some library changes its protocol.
func lengths() []int {
	all := []int{9}
	for _, threshold := range []int{256, 1 << 10, 4 << 10, 8 << 10, 16 << 10, 32 << 10, 64 << 10, 128 << 10, 256 << 10} {
		all = append(all, threshold-128, threshold+1)
	}
	return append(all, 1<<20)
}

// receivers send long to the next rank, and take the previous rank's into small.
var receivers = map[string]func(c *comm.Comm, long, small []byte, previous, next int) error{
	"sent first": func(c *comm.Comm, long, small []byte, previous, next int) error {
		defer harness.Get(comm.Isend(c, long, next, 0)).Wait(context.Background()) //nolint:errcheck // A sender may or may not hear of it.
		harness.Get(comm.Probe[byte](c, previous, 0))
		return harness.Second(comm.Recv(c, small, comm.AnySource, 0))
	},
	"posted first": func(c *comm.Comm, long, small []byte, previous, next int) error {
		receive := harness.Get(comm.Irecv(c, small, previous, 1))
		harness.Must(comm.Ssend(c, long, next, 1))
		return harness.Second(receive.Wait(context.Background()))
	},
	"Sendrecv": func(c *comm.Comm, long, small []byte, previous, next int) error {
		return harness.Second(comm.Sendrecv(c, long, next, 2, small, previous, 2))
	},
	"batch": func(c *comm.Comm, long, small []byte, previous, next int) error {
		batch := harness.Get(comm.NewBatch(harness.Get(comm.RecvInit(c, small, previous, 3)), harness.Get(comm.SendInit(c, long, next, 3))))
		defer func() { harness.Must(batch.Free()) }()
		return batch.Run(context.Background())
	},
}

// sweepMessages passes messages of all lengths into buffers that are too short, and into ones that are not.
func sweepMessages(c *comm.Comm) error {
	previous, next := harness.Neighbours(c)
	var faults []error
	for _, length := range lengths() {
		long := make([]byte, length)
		for i := range long {
			long[i] = byte(i%251 + 1)
		}
		// Irecv gives the library a copy of a buffer up to 1 KiB, so only a longer one would show its overrun.
		for _, room := range slices.Compact([]int{0, 8, min(1<<10+1, length-1), length - 1, length, length + 1}) {
			buf, untouched := guarded(room)
			for _, name := range slices.Sorted(maps.Keys(receivers)) {
				if name == "batch" && mpi.Library().Vendor == "Intel MPI" {
					continue // It lacks a way to see the truncation of a persistent receive.
				}
				clear(buf)
				err := receivers[name](c, long, buf, previous, next)
				if room < length && !errors.Is(err, errhandler.ErrTruncate) {
					faults = append(faults, fmt.Errorf("%s: %d bytes into %d give the error %w", name, length, room, err))
				} else if room >= length && (err != nil || !bytes.Equal(bytes.TrimRight(buf, "\x00"), long)) {
					faults = append(faults, fmt.Errorf("%s: %d bytes into %d have not arrived whole, with the error %w", name, length, room, err))
				}
			}
			if !untouched() {
				return fmt.Errorf("%d bytes into %d have changed memory outside the buffer", length, room)
			}
		}
	}
	return errors.Join(faults...)
}

// withSingleCopy undoes both cures for Open MPI's long messages, as a user may.
var withSingleCopy = []string{"OMPI_MCA_pml_ob1_max_rdma_per_request=4", "OMPI_MCA_btl_self_flags=send,put,get,inplace"}

// Marks: long, short.
func TestTruncationStaysInsideTheBuffer(t *testing.T) {
	all := transports()
	if harness.IsOpenMPI() {
		for _, name := range []string{"shared memory", "TCP", "libfabric"} {
			all[name+", uncured"] = slices.Concat(all[name], withSingleCopy)
		}
	}
	for name, settings := range all {
		t.Run(name, func(t *testing.T) {
			for _, setting := range settings {
				variable, value, _ := strings.Cut(setting, "=")
				t.Setenv(variable, value)
			}
			harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
				require.NoError(t, mpi.Self().SetErrhandler(errhandler.Return))
				for _, c := range []*comm.Comm{world, mpi.Self()} {
					require.NoError(t, sweepMessages(c))
					passAround(t, c, 1, 2, 3)
				}
			})
		})
	}
}

var sweepsAndRefusesAValue = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	if err := sweepMessages(world); err != nil {
		return err
	}
	// A value that is too long is dropped into a buffer of one byte.
	if world.Rank() == 1 {
		return comm.SendValue(world, bytes.Repeat([]byte{0xff}, 16<<20), 0, 0)
	}
	_, _, err := comm.RecvValue[[]byte](context.Background(), world, 1, 0)
	fmt.Println("refused:", err != nil)
	return nil
}, mpi.WithErrhandler(errhandler.Return), mpi.WithParam("value_limit", "1KiB"))

// It is the sender's value that lets Open MPI overrun a buffer, so the rank that has the cure needs the guard.
//
// Marks: long.
func TestTruncationWhereOneRankLacksTheCure(t *testing.T) {
	if !harness.IsOpenMPI() {
		t.Skip("this library lacks Open MPI's parameters")
	}
	t.Parallel()
	both := harness.Uncured(sweepsAndRefusesAValue).With(":", "-n", "1").With(harness.Uncured(sweepsAndRefusesAValue, withSingleCopy...)...)
	harness.Launch(t, 1, both).Exits(0).Says("refused: true").Times(1, `warning: .*max_rdma_per_request=0 \(another rank lacks it\)`)
}

// unequal are collectives in which rank 0 gives long buffers, and rank 1 short ones.
var unequal = map[string]func(c *comm.Comm, in, out []byte) error{
	"Bcast":     func(c *comm.Comm, in, out []byte) error { copy(out, in); return comm.Bcast(c, out, 0) },
	"Reduce":    func(c *comm.Comm, in, out []byte) error { return comm.Reduce(c, in, out, comm.BitOr, 1) },
	"Allreduce": func(c *comm.Comm, in, out []byte) error { return comm.Allreduce(c, in, out, comm.BitOr) },
	"Scan":      func(c *comm.Comm, in, out []byte) error { return comm.Scan(c, in, out, comm.BitOr) },
	"Exscan":    func(c *comm.Comm, in, out []byte) error { return comm.Exscan(c, in, out, comm.BitOr) },
	"Gather":    func(c *comm.Comm, in, out []byte) error { return comm.Gather(c, in[:len(in)/2], out, 1) },
	"Scatter":   func(c *comm.Comm, in, out []byte) error { return comm.Scatter(c, in, out[:len(in)/2], 0) },
	"Allgather": func(c *comm.Comm, in, out []byte) error { return comm.Allgather(c, in[:len(in)/2], out) },
	"Alltoall":  func(c *comm.Comm, in, out []byte) error { return comm.Alltoall(c, in, out) },
	"Gatherv": func(c *comm.Comm, in, out []byte) error {
		return comm.Gatherv(c, in[:len(in)/2], out, []int{len(in) / 2, len(in) / 2}, 1)
	},
	"Scatterv": func(c *comm.Comm, in, out []byte) error {
		return comm.Scatterv(c, in, []int{len(in) / 2, len(in) / 2}, out[:len(in)/2], 0)
	},
	"Allgatherv": func(c *comm.Comm, in, out []byte) error {
		return comm.Allgatherv(c, in[:len(in)/2], out, []int{len(in) / 2, len(in) / 2})
	},
	"Alltoallv": func(c *comm.Comm, in, out []byte) error {
		return comm.Alltoallv(c, in, []int{len(in) / 2, len(in) / 2}, out, []int{len(in) / 2, len(in) / 2})
	},
	"Ibcast": func(c *comm.Comm, in, out []byte) error {
		copy(out, in)
		return harness.Second(harness.Get(comm.Ibcast(c, out, 0)).Wait(context.Background()))
	},
	"Iallreduce": func(c *comm.Comm, in, out []byte) error {
		return harness.Second(harness.Get(comm.Iallreduce(c, in, out, comm.BitOr)).Wait(context.Background()))
	},
}

// After such a call the library is in no state for another, so each has a job of its own.
var makesUnequalCall = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	length := harness.Get(strconv.Atoi(harness.Arg(1 + world.Rank())))
	out, untouched := guarded(length)
	check := func() { fmt.Println("memory is untouched:", untouched()) }
	defer time.AfterFunc(time.Second, check).Stop() // The call may hang.
	defer check()
	return unequal[harness.Arg(0)](world, bytes.Repeat([]byte{0xff}, length), out)
}, mpi.WithErrhandler(errhandler.Return), mpi.WithParam("hang_timeout", "1500ms"))

var sweep = flag.Bool("sweep", false, "try every collective with every transport and length")

// Marks: long, short, race.
func TestTruncatedCollectives(t *testing.T) {
	names := slices.Sorted(maps.Keys(transports()))
	for i, call := range slices.Sorted(maps.Keys(unequal)) {
		for j, transport := range names {
			for k, pair := range [][2]int{{1 << 20, 8}, {64, 8}, {4<<10 + 2, 8}, {64<<10 + 2, 8}, {1 << 20, 768 << 10}} {
				if !*sweep && (k > 0 || i%len(names) != j) {
					continue
				}
				t.Run(fmt.Sprint(call, " ", transport, " ", pair), func(t *testing.T) {
					t.Parallel()
					harness.Launch(t, 2, makesUnequalCall.With(call, fmt.Sprint(pair[0]), fmt.Sprint(pair[1])), transports()[transport]...).Fails().
						Times(0, "untouched: false|SIGSEGV").Says(call + `.*(\n.*)*truncation_test.go:\d+|ranks disagree`)
				})
			}
		}
	}
}

// A job of several programs keeps Open MPI's single copy, which must not reach a collective's buffers.
//
// Marks: short.
func TestTruncatedCollectivesOfTwoPrograms(t *testing.T) {
	t.Parallel()
	for _, call := range []string{"Bcast", "Iallreduce"} {
		p := harness.Uncured(makesUnequalCall.With(call, fmt.Sprint(1<<20), "8"))
		harness.Launch(t, 1, p.With(":", "-n", "1").With(p...)).Fails().Times(0, "untouched: false|SIGSEGV").
			Says(call + `.*(\n.*)*truncation_test.go:\d+|ranks disagree`)
	}
}
