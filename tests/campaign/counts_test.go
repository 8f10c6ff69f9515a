package campaign

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The ranks work out from each step's variant which calls it makes, and the profile must have counted exactly those.

var callsMade = tally{count: map[string]int{}}

func (t turn) noteCalls() {
	for name := range strings.FieldsSeq(t.calls()) {
		callsMade.add(name)
	}
}

func only(made bool, calls string) string {
	if made {
		return calls
	}
	return ""
}

// calls lists those of the step itself, without its inner steps.
func (t turn) calls() string {
	name, isRoot, form := t.kind.name, t.rank() == t.root(), t.variant/8
	if inGo, isC := strings.CutPrefix(name, "C "); isC && t.isInGo() {
		name = inGo
	}
	collective := []string{"Bcast", "Allreduce", "Scan", "Allgather", "WindingDown", "Barrier"}[t.whichCollective()]
	timer := []string{"RecvValue", "Irecv Wait Wait"}[t.variant/32%2]
	switch name {
	case "ring":
		return []string{"Sendrecv", "Isend Recv", "Isend RecvAlloc Wait"}[t.variant%3]
	case "collective":
		return collective
	case "varying":
		return []string{"Scatterv", "Allgatherv"}[form%2]
	case "checkpoint":
		return "checkpoint.Save checkpoint.Load"
	case "requests":
		return "Irecv Isend WaitAll " + []string{"WaitAny", "TestAll", "WaitSome", ""}[t.variant%4]
	case "batch":
		return "RecvInit SendInit Run Start Wait"
	case "Iallreduce":
		return "Iallreduce Wait"
	case "part":
		return "Split Free"
	case "window":
		return "Allocate Put Fence Free " + []string{"Fence", "LockAll UnlockAll"}[form%2]
	case "file":
		return "Open WriteAtAll Sync ReadAtAll Close"
	case "goroutines":
		return strings.Repeat("Dup Free ", len(t.inner))
	case "recovered":
		return "Allocate Open Close Free"
	case "values":
		gather := only(!isRoot, "SendValue") + only(isRoot, strings.Repeat("RecvValue ", t.c.Size()-1))
		return []string{"BcastValue", "AllgatherValue", gather, "IsendValue RecvValue Wait"}[form%4]
	case "composed":
		return []string{"AllreduceFunc", "MaxLoc", "AlltoallAlloc", "ExactSum.Allreduce"}[form%4]
	case "field":
		return "grid.New NewField Start Wait Exchange Free"
	case "Along":
		return "grid.New Along Free Free"
	case "NewPlan":
		return "NewPlan Run Run Free"
	case "PlanTo":
		return "grid.New grid.New NewField NewField PlanTo Run Run Free Free Free"
	case "persistent":
		return "AllreduceInit Start Wait Start Wait"
	case "timers":
		return timer
	case "freed":
		return "Dup Free WaitAll " + []string{"Iallreduce", "Ibcast", "Irecv Isend"}[form%3]
	case "late":
		return ""
	case "long timer":
		return only(isRoot, timer)
	case "slow disk":
		return only(isRoot || form%2 == 1, []string{"Open WriteAt Close", "Open WriteAt Sync Close", "checkpoint.Save"}[t.variant/16%3])
	case "C ring":
		return cmp.Or(only(form%2 == 0 || t.c.Size() == 1, "MPI_Sendrecv"), "MPI_Send MPI_Recv")
	case "C collective":
		return only(t.whichCollective() != windingDown, "MPI_") + collective
	case "C requests":
		return "MPI_Irecv MPI_Isend MPI_Waitall"
	case "C part":
		return cmp.Or(only(form%4 == 0, "MPI_Comm_dup"), "MPI_Comm_split") + " MPI_Comm_free"
	}
	panic("the calls of the step " + name + " are not listed")
}

func saveCalls(dir string) {
	callsMade.Lock()
	defer callsMade.Unlock()
	data, err := json.Marshal(callsMade.count)
	if err == nil {
		err = os.WriteFile(fmt.Sprint(dir, "/calls-", os.Getpid()), data, 0o666)
	}
	if err != nil {
		panic(err)
	}
}

// checkCounts takes the folder of a job that has had no failure.
func checkCounts(t *testing.T, p *plan, dir string) {
	want := map[string]int{"Finalize": p.ranks}
	if p.listens {
		want["Dup"], want["SendValue"], want["RecvValue"], want["Barrier"], want["Free"] = p.ranks, p.ranks, 2*p.ranks, p.ranks, p.ranks
	}
	files, err := filepath.Glob(dir + "/calls-*")
	require.NoError(t, err)
	require.Len(t, files, p.ranks)
	for _, path := range files {
		var made map[string]int
		data, err := os.ReadFile(path)
		require.NoError(t, cmp.Or(err, json.Unmarshal(data, &made)))
		for name, count := range made {
			want[name] += count
		}
	}
	var profile struct {
		MPIShare float64 `json:"mpi_share"`
		Lines    []struct {
			Call, File  string
			Line, Count int
		}
	}
	data, err := exec.Command(supervisor(t), "profile", "-json", dir+"/records").Output()
	require.NoError(t, cmp.Or(err, json.Unmarshal(data, &profile)))
	got := map[string]int{}
	for _, l := range profile.Lines {
		source, err := os.ReadFile(filepath.Base(l.File))
		if err != nil { // The step has called it through the package of C calls.
			source, err = os.ReadFile("../foreign/" + filepath.Base(l.File))
		}
		require.NoError(t, err, "%s has a Go line", l.Call)
		// The calls that ulfm.Run makes around its function depend on the library.
		if !strings.Contains(strings.Split(string(source), "\n")[l.Line-1], "ulfm.Run(") {
			got[l.Call] += l.Count
		}
	}
	assert.Equal(t, want, got, "the profile's counts")
	assert.LessOrEqual(t, profile.MPIShare, 1.0)
}
