package tests

import (
	"bytes"
	"context"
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
)

// guarded returns a buffer in the middle of a larger one, and a check that the rest is untouched.
func guarded(length int) (buf []byte, untouched func() bool) {
	const margin = 2 << 20
	all := make([]byte, 2*margin+length)
	return all[margin : margin+length : margin+length], func() bool {
		clear(all[margin : margin+length])
		return bytes.Count(all, []byte{0}) == len(all)
	}
}

// transports keep to this machine. Each library ignores the others' variables.
func transports() map[string][]string {
	all := map[string][]string{"shared memory": nil}
	if isOpenMPI() {
		all["TCP"] = []string{"OMPI_MCA_btl=self,tcp", "OMPI_MCA_btl_tcp_if_include=lo"}
		all["UCX"] = []string{"OMPI_MCA_pml=ucx", "OMPI_MCA_pml_ucx_tls=any", "OMPI_MCA_pml_ucx_devices=any"}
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

// receivers take long, from the previous rank, into small.
var receivers = map[string]func(c *comm.Comm, long, small []byte, previous, next int) error{
	"sent first": func(c *comm.Comm, long, small []byte, previous, next int) error {
		defer get(comm.Isend(c, long, next, 0)).Wait(background) //nolint:errcheck // A sender may or may not hear of it.
		get(comm.Probe[byte](c, previous, 0))
		return second(comm.Recv(c, small, comm.AnySource, 0))
	},
	"posted first": func(c *comm.Comm, long, small []byte, previous, next int) error {
		receive := get(comm.Irecv(c, small, previous, 1))
		must(comm.Ssend(c, long, next, 1))
		return second(receive.Wait(background))
	},
	"Sendrecv": func(c *comm.Comm, long, small []byte, previous, next int) error {
		return second(comm.Sendrecv(c, long, next, 2, small, previous, 2))
	},
	"batch": func(c *comm.Comm, long, small []byte, previous, next int) error {
		batch := get(comm.NewBatch(get(comm.RecvInit(c, small, previous, 3)), get(comm.SendInit(c, long, next, 3))))
		defer func() { must(batch.Free()) }()
		return batch.Run(background)
	},
}

func checkTruncatedMessages(t *testing.T, c *comm.Comm) {
	previous, next := neighbours(c)
	for _, length := range lengths() {
		long := bytes.Repeat([]byte{0xff}, length)
		// Irecv gives the library a copy of a buffer up to 1 KiB, so only a longer one would show its overrun.
		for _, room := range slices.Compact([]int{0, 8, min(1<<10+1, length-1), length - 1}) {
			small, untouched := guarded(room)
			for _, name := range slices.Sorted(maps.Keys(receivers)) {
				if name == "batch" && mpi.Library().Vendor == "Intel MPI" {
					continue // It lacks a way to see the truncation of a persistent receive.
				}
				err := receivers[name](c, long, small, previous, next)
				require.ErrorIs(t, err, errhandler.ErrTruncate, "%s: %d bytes into %d", name, length, room)
			}
			require.True(t, untouched(), "%d bytes into %d have changed memory outside the buffer", length, room)
		}
	}
	passAround(t, c, 1, 2, 3)
}

func TestTruncationStaysInsideTheBuffer(t *testing.T) {
	for name, settings := range transports() {
		t.Run(name, func(t *testing.T) {
			for _, setting := range settings {
				variable, value, _ := strings.Cut(setting, "=")
				t.Setenv(variable, value)
			}
			onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
				checkTruncatedMessages(t, world)
				require.NoError(t, mpi.Self().SetErrhandler(errhandler.Return))
				checkTruncatedMessages(t, mpi.Self())
			})
		})
	}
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
		return second(get(comm.Ibcast(c, out, 0)).Wait(background))
	},
	"Iallreduce": func(c *comm.Comm, in, out []byte) error {
		return second(get(comm.Iallreduce(c, in, out, comm.BitOr)).Wait(background))
	},
}

// After such a call the library is in no state for another, so each has a job of its own.
var makesUnequalCall = defineRun(func(_ context.Context, world *comm.Comm) error {
	length := []int{get(strconv.Atoi(arg(1))), 8}[world.Rank()]
	out, untouched := guarded(length)
	check := func() { fmt.Println("memory is untouched:", untouched()) }
	defer time.AfterFunc(time.Second, check).Stop() // The call may hang.
	defer check()
	return unequal[arg(0)](world, bytes.Repeat([]byte{0xff}, length), out)
}, mpi.WithErrhandler(errhandler.Return), mpi.WithParam("hang_timeout", "1500ms"))

var sweep = flag.Bool("sweep", false, "try every collective with every transport and length")

func TestTruncatedCollectives(t *testing.T) {
	names := slices.Sorted(maps.Keys(transports()))
	for i, call := range slices.Sorted(maps.Keys(unequal)) {
		for j, transport := range names {
			for k, length := range []int{1 << 20, 64, 4<<10 + 2, 64<<10 + 2} {
				if !*sweep && (k > 0 || i%len(names) != j) {
					continue
				}
				t.Run(fmt.Sprint(call, " ", transport, " ", length), func(t *testing.T) {
					t.Parallel()
					launch(t, 2, makesUnequalCall.with(call, fmt.Sprint(length)), transports()[transport]...).fails().
						times(0, "untouched: false|SIGSEGV").says(call + `.*(\n.*)*truncation_test.go:\d+|ranks disagree`)
				})
			}
		}
	}
}
