package endings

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
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

func TestChildren(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 2, harness.StartsChildren).Succeeds().Says("(?s)the child says .*hello from 0 of 1")
}

var waitsForFile = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	fmt.Printf("a job of %d passes on the folder %q.\n", world.Size(), os.Getenv("OMPI_MCA_orte_top_session_dir"))
	for !harness.Exists(harness.Arg(0)) {
		time.Sleep(20 * time.Millisecond)
	}
	return nil
})

// Each rank starts a child, with one more variable.
var parents = harness.DefineRun(func(context.Context, *comm.Comm) error {
	words := waitsForFile.With(harness.Arg(0))
	child := exec.Command(words[0], words[1:]...)
	child.Env, child.Stdout, child.Stderr = append(mpi.Environ(), harness.Arg(1)), os.Stdout, os.Stderr
	return child.Run()
})

func TestChildrenThatStartTogether(t *testing.T) {
	t.Parallel()
	for _, variable := range []string{"TMPDIR", "OMPI_MCA_orte_tmpdir_base"} {
		dir, release := t.TempDir(), t.TempDir()+"/go"
		j := harness.Start(t, 3, parents.With(release, variable+"="+dir))
		j.Await(`(?s)(a job of 1 .*){3}`)
		folders := harness.Get(filepath.Glob(dir + "/ompi.*"))
		harness.Touch(t, release)
		j.Wait().Succeeds().Times(3, `a job of 1 passes on the folder ""`)
		if harness.HasQuirk("each other's temporary folder") {
			assert.Len(t, folders, 3, "the folders under %s", variable)
			assert.Eventually(t, func() bool { return len(harness.Get(os.ReadDir(dir))) == 0 }, time.Minute, 20*time.Millisecond, "the folders go with their jobs")
		}
	}
}
