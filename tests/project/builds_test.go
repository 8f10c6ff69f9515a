//go:build install

package project

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

const hangingProgram = `package main

import (
	"context"
	"os"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"

	"solver/halo"
)

func main() {
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		if world.Rank() == 1 && os.Args[1] == "leaves" {
			return nil
		}
		return halo.Await(world)
	})
}
`

const hangingPackage = `package halo

import "github.com/mpiguard/mpiguard/comm"

func Await(c *comm.Comm) error {
	_, err := comm.Recv(c, []int{0}, comm.AnySource, 0)
	return err
}
`

// Go's own frames are told apart in one way with -trimpath, and in another without. Both builds are stripped, and of a
// module whose path has no dot. Only one is position-independent, since each set of flags compiles Go's own library anew.
// The profile's program is built here too, since a test of its own would compile all that a second time.
func TestProofsAndProfileOfAStrippedBuild(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	harness.Write(t, dir+"/main.go", hangingProgram)
	harness.Write(t, dir+"/halo/halo.go", hangingPackage)
	harness.Write(t, dir+"/lines/main.go", programOfManyLines)
	harness.Execute(t, dir, moduleSources(t)["zip"], "bash", "-ec", `
		go mod init solver && go get `+harness.Module+`@v0.0.1 && go mod tidy && go mod vendor
		go build -mod=vendor -ldflags='-s -w' -buildmode=pie -o trimmed -trimpath
		go build -mod=vendor -ldflags='-s -w' -o untrimmed -trimpath=false
		go build -mod=vendor -ldflags='-s -w' -buildmode=pie -o many -trimpath ./lines`)
	require.NotContains(t, harness.Execute(t, dir, nil, "go", "version", "-m", "untrimmed"), "-trimpath=true")
	t.Run("profile", func(t *testing.T) { checkProfileOfManyLines(t, dir) })
	const line = ` +Recv from any rank, tag 0 on "world" +halo.Await +halo.go:6 +from main.main.func1 main.go:18, main.main main.go:14 +on \S+\n`
	for _, binary := range []string{dir + "/trimmed", dir + "/untrimmed"} {
		harness.Launch(t, 2, harness.Program{binary, "leaves"}).Exits(3).Says("every other member has reached Finalize", "rank 0"+line)
		harness.Launch(t, 2, harness.Program{binary, "stays"}, harness.Strict).Exits(3).Says(`every rank waits for another\n +ranks 0-1` + line + ` +at `)
	}
}
