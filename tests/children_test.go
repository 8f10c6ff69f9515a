package tests

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
)

var parent = defineRun(func(_ context.Context, world *comm.Comm) error {
	if world.Rank() == 1 {
		must(exec.Command("sleep", "600").Start())
		child := exec.Command(hello[0], hello[1:]...)
		child.Env = mpi.Environ()
		fmt.Printf("the child says %s", get(child.Output()))
	}
	return world.Barrier()
})

func TestChildren(t *testing.T) {
	t.Parallel()
	launch(t, 2, parent).succeeds().says("(?s)the child says .*hello from 0 of 1")
}

var waitsForFile = defineRun(func(_ context.Context, world *comm.Comm) error {
	fmt.Printf("a job of %d passes on the folder %q.\n", world.Size(), os.Getenv("OMPI_MCA_orte_top_session_dir"))
	for !exists(arg(0)) {
		time.Sleep(20 * time.Millisecond)
	}
	return nil
})

// Each rank starts a child, with one more variable.
var parents = defineRun(func(context.Context, *comm.Comm) error {
	words := waitsForFile.with(arg(0))
	child := exec.Command(words[0], words[1:]...)
	child.Env, child.Stdout, child.Stderr = append(mpi.Environ(), arg(1)), os.Stdout, os.Stderr
	return child.Run()
})

func TestChildrenThatStartTogether(t *testing.T) {
	t.Parallel()
	for _, variable := range []string{"TMPDIR", "OMPI_MCA_orte_tmpdir_base"} {
		dir, release := t.TempDir(), t.TempDir()+"/go"
		j := start(t, 3, parents.with(release, variable+"="+dir))
		j.await(`(?s)(a job of 1 .*){3}`)
		folders := get(filepath.Glob(dir + "/ompi.*"))
		touch(t, release)
		j.wait().succeeds().times(3, `a job of 1 passes on the folder ""`)
		if hasQuirk("each other's temporary folder") {
			assert.Len(t, folders, 3, "the folders under %s", variable)
			assert.Eventually(t, func() bool { return len(get(os.ReadDir(dir))) == 0 }, time.Minute, 20*time.Millisecond, "the folders go with their jobs")
		}
	}
}
