//go:build full

package interop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/grid"
	"github.com/mpiguard/mpiguard/mpi/mpitest"
	"github.com/mpiguard/mpiguard/mpi/tasks"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
	"github.com/mpiguard/mpiguard/win"
)

// coupling is a Go rank beside those of testdata/coupled.c. Own has the Go ranks, after the step "apart".
type coupling struct {
	ctx        context.Context
	world, own *comm.Comm
	heard      chan mpi.Event
}

// coupled takes the steps that its arguments name. A step that the C program has too matches that one.
var coupled = harness.Define(func() {
	c := coupling{heard: make(chan mpi.Event, 8)}
	steps := os.Args[3:]
	if slices.Contains(steps, "hear") {
		mpi.OnEvent(func(e mpi.Event) mpi.Action { c.heard <- e; return mpi.Handled })
	}
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		c.ctx, c.world = ctx, world
		for _, step := range steps {
			c.take(step)
		}
		if c.own != nil {
			return c.own.Free()
		}
		return nil
	})
})

func reduceOne(c *comm.Comm, value int, op comm.Op) int {
	values := []int{value}
	harness.Must(comm.Allreduce(c, values, values, op))
	return values[0]
}

func meetAndFree(c *comm.Comm) {
	if c != nil {
		harness.Must(errors.Join(c.Barrier(), c.Free()))
	}
}

func (c *coupling) take(step string) {
	world, rank, last := c.world, c.world.Rank(), c.world.Size()-1
	switch step {
	case "dup":
		made := harness.Get(world.Dup())
		harness.Must(errors.Join(comm.Bcast(made, []int64{42}, 0), made.Free()))
	case "apart":
		c.own = harness.Get(world.Split(0, 0))
		harness.Must(c.own.SetName("own"))
	case "together":
		meetAndFree(harness.Get(world.Split(0, -rank)))
	case "host":
		harness.Must(harness.Get(world.SplitShared()).Free())
	case "create":
		meetAndFree(harness.Get(world.Create([]int{last, 0})))
	case "sum":
		fmt.Println("sum", reduceOne(world, rank, comm.Sum))
	case "meet":
		harness.Must(world.Barrier())
	case "gather":
		harness.Must(comm.Allgatherv(world, []int64{1}, make([]int64, 3), []int{1, 1, 1}))
	case "locate":
		least, lowest, err := comm.MinLoc(world, -1.5*float64(rank))
		greatest, highest, failure := comm.MaxLoc(world, int16(rank-9))
		harness.Must(errors.Join(err, failure))
		fmt.Println("Go has located", least, "on", lowest, "and", greatest, "on", highest)
	case "max":
		values := harness.Sequence(5000, func(i int) uint32 { return map[bool]uint32{true: 3e9, false: 7}[i%world.Size() == rank] })
		harness.Must(comm.Allreduce(world, values, values, comm.Max))
		fmt.Println("from", slices.Min(values), "to", slices.Max(values))
	case "bytes", "few bytes":
		values := slices.Repeat([]uint8{200}, map[string]int{"bytes": 5000, "few bytes": 15}[step])
		harness.Must(comm.Allreduce(world, values, values, comm.Sum))
		fmt.Println("from", slices.Min(values), "to", slices.Max(values))
	case "tell first":
		if rank == 1 {
			harness.Must(comm.Send(world, []int64{1}, 0, 9))
		}
	case "refusals":
		c.showRefusals()
	case "hear":
		e := <-c.heard
		fmt.Printf("rank %d has heard from %d: %v\n", rank, e.Source, e.Err)
	case "ready":
		harness.Ready(world)
	case "sleep":
		time.Sleep(time.Hour)
	default:
		c.takeAmongPeers(step)
	}
}

func (c *coupling) takeAmongPeers(step string) {
	own := c.own
	first, other := own.Rank() == 0, 1-own.Rank()
	// The C rank is the first or the last.
	foreign := slices.Index([]bool{mpi.AppNum() == 1, mpi.AppNum() == 0}, true) * (c.world.Size() - 1)
	op := map[bool]comm.Op{true: comm.Sum, false: comm.Max}[first]
	switch {
	case step == "guarded":
		dir := os.Getenv("MPIGUARD_REPORT_DIR")
		w, _, err := win.Allocate[int](own, 1)
		harness.Must(errors.Join(err, w.Free(), own.Agree(nil), checkpoint.Save(own, dir+"/state")))
		harness.Get(comm.Sendrecv(own, []int32{1}, other, 0, []int32{0}, other, 0))
	case step == "tell" && first:
		harness.Must(comm.Send(c.world, []int64{1}, foreign, 9))
	case step == "receive" && c.world.Rank() == c.world.Size()-1-foreign:
		harness.Get(comm.Recv(c.world, []int64{0}, foreign, 5)) // at: wait for C
	case step == "notify" && !first:
		harness.Must(mpi.Notify(harness.ErrDiverged))
	case step == "disagree":
		reduceOne(own, 1, op)
	case step == "disagree in the world":
		reduceOne(c.world, 1, op)
	case step == "mistype" && first:
		harness.Must(comm.Send(own, []int32{1}, other, 0))
	case step == "mistype":
		harness.Get(comm.Recv(own, []float32{0}, other, 0))
	case step == "skip" && !first:
		harness.Get(comm.Recv(own, []int{0}, other, 0))
	case step == "fail" && !first:
		mpi.Abort(5, harness.ErrDiverged)
	case step == "recover":
		harness.Must(ulfm.Run(c.ctx, own, func(_ context.Context, team *comm.Comm) error {
			if first {
				harness.Die()
			}
			return team.Barrier()
		}))
		harness.Must(own.SetErrhandler(errhandler.Return))
	}
}

func (c *coupling) showRefusals() {
	world := c.world
	harness.Must(world.SetErrhandler(errhandler.Return))
	harness.Must(file.SetDefaultErrhandler(errhandler.Return))
	for name, err := range map[string]error{
		"Agree":              world.Agree(nil),
		"BcastValue":         comm.BcastValue(world, new(""), 0),
		"AllgatherAlloc":     harness.Second(comm.AllgatherAlloc(world, []int{1})),
		"AllreduceFunc":      comm.AllreduceFunc(world, []int{1}, []int{0}, func(a, b int) int { return a + b }),
		"ExactSum.Allreduce": harness.Second(new(comm.ExactSum).Allreduce(world)),
		"MinLoc":             harness.Third(comm.MinLoc(world, uint8(1))),
		"WindingDown":        harness.Second(mpi.WindingDown(world)),
		"Allocate":           harness.Third(win.Allocate[int](world, 1)),
		"Open":               harness.Second(file.Open(world, os.DevNull, file.ReadOnly)),
		"checkpoint.Save":    checkpoint.Save(world, os.Getenv("MPIGUARD_REPORT_DIR")+"/refused"),
		"grid.New":           harness.Second(grid.New(world, []int{9}, nil)),
		"NewPlan":            harness.Second(grid.NewPlan[int](world, file.Block{}, file.Block{})),
		"tasks.Map":          harness.Second(tasks.Map(c.ctx, world, []int{1}, func(_ context.Context, n int) (int, error) { return n, nil })),
		"ulfm.Run":           ulfm.Run(c.ctx, world, func(context.Context, *comm.Comm) error { return nil }),
	} {
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), "setting peers") {
			panic(fmt.Sprint(name, " has given ", err))
		}
	}
	if harness.IsOpenMPI() && strings.HasPrefix(mpi.Library().Version, "4.") && !errors.Is(harness.Second(comm.BcastInit(world, []int{0}, 0)), errors.ErrUnsupported) {
		panic("the stand-in for a persistent collective was not refused")
	}
	harness.Must(world.SetErrhandler(errhandler.Fatal))
}

func stepsOf(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
}

// couple is a job of two Go ranks and one in C.
type couple struct {
	c string
	// cFirst makes the C rank 0, and otherwise it is 2.
	cFirst bool
	flags  []string
}

// words is given each program's steps.
func (k couple) words(peers, inGo, inC string) (firstRanks int, p harness.Program) {
	ours, theirs := coupled.With(stepsOf(inGo)...).WithPeers(peers), harness.Program{k.c}.With(stepsOf(inC)...)
	if k.cFirst {
		return 1, theirs.And(2, ours).Flagged(k.flags...)
	}
	return 2, ours.And(1, theirs).Flagged(k.flags...)
}

func (k couple) start(t *testing.T, peers, inGo, inC string, env ...string) *harness.Job {
	ranks, p := k.words(peers, inGo, inC)
	return harness.Start(t, ranks, p, env...)
}

// run lists the Go ranks in peers.
func (k couple) run(t *testing.T, inGo, inC string, env ...string) harness.Result {
	return k.start(t, map[bool]string{true: "1-2", false: "0-1"}[k.cFirst], inGo, inC, env...).Wait()
}

// startToOutlive returns once the peers wait in MPI_Finalize. The C rank takes its last step when it gets USR1.
func (k couple) startToOutlive(t *testing.T, last string, env ...string) *harness.Job {
	j := k.start(t, "1-2", "apart", "apart,pause,"+last, append(env, "MPIGUARD_HANG_REPORT=1s")...)
	j.Await("rank 1 .*have waited in MPI_Finalize for 1s; the foreign rank 0")
	return j
}

func (k couple) supervise(t *testing.T, inGo, inC string) *harness.Job {
	ranks, p := k.words("1-2", inGo, inC)
	cmd := mpitest.Command(t, ranks, p...)
	cmd.Path, cmd.Args = harness.ToolPath(t), append([]string{"mpiguard", "run"}, cmd.Args...)
	return harness.StartCommand(t, cmd, "MPIGUARD_REPORT_DIR="+harness.ReportFolder(t))
}

func TestCoupledToC(t *testing.T) {
	t.Parallel()
	c := harness.Compile(t, "mpicc", "gcc", "../testdata/coupled.c")
	last, first := couple{c: c}, couple{c: c, cFirst: true}
	const plain = "dup,together,host,create,sum,gather,locate,apart,"
	const located = "has located -3 on 2 and -7 on 2"
	for name, test := range map[string]func(*testing.T){
		"correct": func(t *testing.T) {
			dir := harness.ReportFolder(t)
			last.run(t, plain+"refusals,guarded,receive,tell", plain+"send,any", "MPIGUARD_REPORT_DIR="+dir).Succeeds().
				Says("C has got 42 by Bcast", "C has got tag 9").Times(2, "sum 3").Times(3, located)
			harness.Tool(t, "report", dir).Says("has finished", "ranks 0-1: finished", "rank 2: foreign").Times(0, "no record")
		},
		"checked, behind a receive of anything": func(t *testing.T) {
			first.run(t, "tell first,"+plain+"guarded,receive,notify,hear", "any,"+plain+"send", "MPIGUARD_CHECK=on", "MPIGUARD_REPORT_DIR="+harness.ReportFolder(t), "MPIGUARD_CHEK=on").
				Exits(0).Times(1, "mpiguard:").Says("rank 1 of 3 .*MPIGUARD_CHEK is not a setting", "C has got tag 9").Times(2, "has heard from 2").Times(3, located)
		},
		"peers apart from each other": func(t *testing.T) {
			ours := coupled.With("apart", "mistype").WithPeers("2,0")
			harness.Launch(t, 1, ours.And(1, harness.Program{c, "apart"}).And(1, ours), "MPIGUARD_CHECK=on").Exits(1).Says("rank 2 .*world rank 0 sent int32")
		},
		"one peer": func(t *testing.T) {
			harness.Launch(t, 1, harness.Program{c, "sum"}.And(1, coupled.With("sum").WithPeers("1-1"))).Succeeds().Says("sum 1")
		},
		"a foreign rank in the list": func(t *testing.T) {
			first.start(t, "0-2", "dup", "any", "MPIGUARD_HANG_TIMEOUT=1s").Wait().Exits(3).Times(0, "C has got").Says("waiting for the other ranks of the list 0-2.*MPIGUARD_PEERS=1-2 ")
		},
		"off": func(t *testing.T) {
			last.start(t, "off", plain+"few bytes", plain+"few bytes").Wait().Succeeds().Times(3, located).Times(2, "from 88 to 88")
		},
		"default, with Dup":  func(t *testing.T) { checkStall(t, last, "dup", "0-1") },
		"default, with Recv": func(t *testing.T) { checkStall(t, first, "any", "1-2") },
		"disagreement": func(t *testing.T) {
			first.run(t, "apart,disagree", "apart").Exits(1).Says(`ranks disagree on "own".*check=on`)
			first.run(t, "apart,disagree", "apart", "MPIGUARD_CHECK=on").Exits(1).Says(`Allreduce\w* on "own".*operation`)
			first.run(t, "apart,mistype", "apart", "MPIGUARD_CHECK=on").Exits(1).Says("world rank 1 sent int32")
			last.run(t, "apart,disagree in the world", "apart,sum").Exits(1).Says(`ranks disagree on "world".*foreign member`)
		},
		"hang among peers": func(t *testing.T) {
			first.run(t, "apart,skip", "apart").Exits(3).Says("can never end: rank 1 has reached Finalize while rank 2 waits in Recv", "rank 0 +foreign").Times(0, "did not answer")
		},
		"wait for C": func(t *testing.T) {
			first.run(t, "apart,receive", "apart,any", "MPIGUARD_HANG_TIMEOUT=5s", "MPIGUARD_CHECK=strict").Exits(3).Times(0, "can never end|did not answer").
				Says(`rank 2 +Recv from 0, tag 5 on "world".*`+harness.Place("wait for C")+`.*in program 1 "interop.test"`, "rank 0 +foreign", "hang_timeout")
		},
		"wait in Finalize": func(t *testing.T) {
			dir := harness.ReportFolder(t)
			j := first.startToOutlive(t, "die", "MPIGUARD_REPORT_DIR="+dir)
			harness.Tool(t, "report", dir).Says("ranks? .*in Finalize, waiting for the foreign ranks").Times(0, "finished")
			j.Signal(0, syscall.SIGUSR1)
			j.Wait().Fails().Times(0, "without Finalize")
			harness.Tool(t, "report", dir).Says("first cause may lie with the foreign rank 0|only the launcher's status tells")
		},
		"ULFM, in Finalize": func(t *testing.T) {
			harness.NeedULFM(t)
			first := couple{c, true, []string{"--with-ft", "ulfm"}}
			killed, exited := first.startToOutlive(t, "die"), first.startToOutlive(t, "exit")
			killed.Signal(0, syscall.SIGUSR1)
			exited.Signal(0, syscall.SIGUSR1)
			killed.Wait().Exits(1).Times(1, "the foreign rank 0 has died")
			exited.Wait().Exits(4).Times(1, "the foreign rank 0 has exited without Finalize")
		},
		"abort": func(t *testing.T) {
			dir := harness.ReportFolder(t)
			first.run(t, "apart,fail", "apart,any", "MPIGUARD_REPORT_DIR="+dir).Exits(5).Says(`mpiguard: rank 2 of 3 \(\S+, program 1 "interop.test"\): ` + harness.ErrDiverged.Error())
			harness.Tool(t, "report", dir).Says("Rank 2 .*failed first").Times(0, "no record")
		},
		"supervised": func(t *testing.T) {
			j := first.supervise(t, "apart,ready,hear", "apart")
			j.PID(1)
			j.PID(2)
			harness.Must(j.Cmd.Process.Signal(syscall.SIGUSR2))
			j.Wait().Succeeds().Times(2, "has heard from .*SIGUSR2")
			first.supervise(t, "apart,sleep", "apart,abort").Wait().Exits(7).Says("first cause may lie with the foreign rank 0").Times(0, "died first")
		},
		"faulty reductions": func(t *testing.T) {
			for _, peers := range []string{"0-1", "off"} {
				checkReduction(last.start(t, peers, "max", "max").Wait(), "unsigned integers for signed", "from 3000000000 to 3000000000")
				checkReduction(last.start(t, peers, "bytes", "bytes").Wait(), "saturate", "from 88 to 88")
			}
		},
		"thread levels": func(t *testing.T) {
			sums := strings.Repeat("sum,", 8)
			for _, cure := range []string{"MPIR_CVAR_DEVICE_COLLECTIVES=none", "MPIR_CVAR_DEFAULT_THREAD_LEVEL=MPI_THREAD_MULTIPLE"} {
				last.run(t, sums, sums, cure).Succeeds().Times(16, "sum 3")
			}
			if harness.HasQuirk("only some ranks have MPI_THREAD_MULTIPLE") {
				const refusal = " .*-genv MPIR_CVAR_DEVICE_COLLECTIVES none"
				last.run(t, sums, sums).Exits(1).Says("Allreduce"+refusal).Times(8, `sum \d`).Times(8, "sum 3")
				last.start(t, "off", "meet,meet,meet", "meet,meet,meet").Wait().Exits(1).Says("Barrier" + refusal)
			}
		},
		"ULFM": func(t *testing.T) {
			harness.NeedULFM(t)
			first := couple{c, true, harness.ULFMForAll}
			first.run(t, "tell first,"+plain, "any,"+plain).Succeeds().Says("C has got tag 9").Times(3, located)
			first.run(t, "apart,recover", "apart").Recovers().Says("rank 2 .*has recovered.*without rank 1")
			first.run(t, "apart,sleep", "apart,die").Fails().Says("unhandled event.*rank 0")
			first.run(t, "apart,hear", "apart,die").Exits(0).Times(2, "has heard from 0")
			first.run(t, "apart,fail", "apart,any").Exits(5)
			checkStall(t, first, "any", "1-2")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// checkStall starts the Go ranks without the setting.
func checkStall(t *testing.T, k couple, inC, advised string) {
	k.start(t, "", "dup", inC, "MPIGUARD_HANG_TIMEOUT=1s").Wait().Exits(3).Times(0, "C has got").Says("Init is still waiting.*MPIGUARD_PEERS=" + advised + " ")
}

func checkReduction(r harness.Result, fault, right string) {
	if harness.HasQuirk(fault) {
		r.Exits(1).Says("Allreduce .*this library gets .* wrong").Times(0, `from \d+ to`)
	} else {
		r.Succeeds().Times(2, right)
	}
}

func TestCoupledToMpi4py(t *testing.T) {
	needDebiansOpenMPI(t, "mpi4py")
	t.Parallel()
	run := func(inGo, inPython string, env ...string) harness.Result {
		python := harness.Program{"/usr/bin/python3", "../testdata/coupled.py", inPython}
		return harness.Launch(t, 2, coupled.With(stepsOf("apart,sum,"+inGo)...).WithPeers("0-1").And(1, python), env...)
	}
	run("guarded,tell", "receive", "MPIGUARD_REPORT_DIR="+harness.ReportFolder(t)).Succeeds().Says("Python has the sum 3").Times(3, "sum 3")
	run("tell,disagree", "receive").Exits(1).Says(`ranks disagree on "own"`)
	run("tell,skip", "receive").Exits(3).Says("can never end: rank 0 has reached Finalize", "rank 2 +foreign")
	run("fail", "receive").Exits(5).Says(`rank 1 of 3 .*program 0 "interop.test"\): ` + harness.ErrDiverged.Error())
	run("sleep", "abort").Exits(7)
}
