//go:build install

package project

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/mpi/mpitest"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// Every Go block of the manual is a whole program, which must end with status 0.
func TestProgramsOfTheManual(t *testing.T) {
	for _, page := range slices.DeleteFunc(pages(), func(page string) bool { return page == harness.Tutorial }) {
		for i, code := range harness.CodeBlocks(page, "go") {
			if strings.HasPrefix(code, "package main") {
				t.Run(fmt.Sprint(filepath.Base(page), i), func(t *testing.T) {
					t.Parallel()
					dir := t.TempDir()
					harness.Write(t, dir+"/main.go", strings.ReplaceAll(code, "github.com/sbromberger/gompi", harness.Module+"/tests/gompi"))
					harness.Execute(t, ".", nil, "go", "build", "-o", dir+"/main", dir+"/main.go")
					harness.Launch(t, 2, harness.Program{"env", "-C", dir, "./main"}).Succeeds()
				})
			} else {
				require.Equal(t, []string{"../../docs/testing.md", "0"}, []string{page, fmt.Sprint(i)}, "TestInstall runs the only other block")
			}
		}
	}
}

// The compiler gets a root in which every header of this machine is there, but MPI's.
//
// Marks: build.
func TestBuildWithoutHeaders(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	harness.Execute(t, root, nil, "bash", "-ec", `mkdir usr && cp -as /usr/include usr && find usr/include -name '*mpi*' -prune -exec rm -r {} +`)
	env := []string{"CC=gcc", "CGO_CFLAGS=-isysroot " + root, "CGO_LDFLAGS=", "GOFLAGS="}
	built := harness.StartCommand(t, harness.Command(".", env, "go", "build", harness.Module+"/mpi")).Wait().Fails()
	require.Contains(t, regexp.MustCompile(`.*error.*`).FindString(built.Text), "install libopenmpi-dev or libmpich-dev")
}

// publishModule makes a git repository and a module proxy of the working tree, at version v0.0.1.
func publishModule(t *testing.T) (repository, proxy string) {
	repository, proxy = t.TempDir()+"/mpiguard", t.TempDir()
	versions := filepath.Join(proxy, harness.Module, "@v")
	harness.Write(t, versions+"/v0.0.1.mod", harness.TextOf("../../go.mod"))
	harness.Write(t, versions+"/v0.0.1.info", `{"Version": "v0.0.1"}`)
	harness.Write(t, versions+"/list", "v0.0.1\n")
	harness.Execute(t, "../..", []string{"REPOSITORY=" + repository, "ZIP=" + versions + "/v0.0.1.zip"}, "bash", "-ec", `
		mkdir "$REPOSITORY"
		tar -c --exclude=./.git --exclude=./build . | tar -x -C "$REPOSITORY"
		cd "$REPOSITORY"
		git init -q && git add . && git -c user.name=test -c user.email=test@localhost commit -qm test && git tag v0.0.1
		git archive --prefix=`+harness.Module+`@v0.0.1/ -o "$ZIP" v0.0.1`)
	return repository, proxy
}

// moduleSources returns the environments in which go fetches the working tree as a zip, and from git.
func moduleSources(t *testing.T) map[string][]string {
	repository, proxy := publishModule(t)
	// The dependencies come from this machine's module cache, and nothing from the network.
	harness.Execute(t, "../..", nil, "go", "mod", "download")
	cached := "file://" + strings.TrimSpace(harness.Execute(t, ".", nil, "go", "env", "GOMODCACHE")) + "/cache/download"
	with := func(env ...string) []string {
		return append(env, "GOSUMDB=off", "GOMODCACHE="+t.TempDir(), "GOFLAGS=-trimpath -modcacherw "+os.Getenv("GOFLAGS"))
	}
	return map[string][]string{
		"zip": with("GOPROXY=file://" + proxy + "," + cached),
		"git": with("GOPROXY="+cached, "GONOPROXY="+harness.Module, "GIT_ALLOW_PROTOCOL=file",
			"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+harness.Module),
	}
}

func TestInstall(t *testing.T) {
	for source, env := range moduleSources(t) {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			dir := harness.ReportFolder(t)
			harness.Write(t, dir+"/main.go", harness.CodeBlocks("../../README.md", "go")[0])
			harness.Write(t, dir+"/sum/sum_test.go", harness.CodeBlocks("../../docs/testing.md", "go")[0])
			harness.Execute(t, dir, append(env, "GOBIN="+dir), "bash", "-ec", `
				go mod init first && go get `+harness.Module+`@v0.0.1 && go mod tidy
				go build && go test ./sum
				go install `+harness.Module+`/cmd/mpirun-demo@v0.0.1
				CC=false CGO_ENABLED=0 go install `+harness.Module+`/cmd/mpiguard@v0.0.1
				go mod vendor && go build -mod=vendor -o vendored`)
			for _, built := range []string{"first", "vendored"} {
				harness.Launch(t, 3, harness.Program{dir + "/" + built}).Succeeds().Times(3, `\d 3\n`)
			}
			harness.Launch(t, 2, harness.Program{dir + "/mpirun-demo", "fail", "rank"}, "MPIGUARD_REPORT_DIR="+dir).Exits(1).Says(`outside 0..1\n +main.sendToNobody +tour.go`)
			require.Contains(t, harness.Execute(t, dir, nil, dir+"/mpiguard", "report", "."), "outside 0..1")
		})
	}
}

// The commands run as they stand. Each line of output must come in its order, with "..." for any text.
func TestTutorial(t *testing.T) {
	t.Parallel()
	home, tools := t.TempDir(), t.TempDir()
	launcher := mpitest.Command(t, 1)
	harness.Write(t, tools+"/mpirun", fmt.Sprintf("#!/bin/sh\nexec timeout 120 %s \"$@\"\n", launcher.Path))
	env := slices.Concat(launcher.Env, moduleSources(t)["zip"], []string{"GOBIN=" + tools, "PATH=" + tools + ":" + os.Getenv("PATH")})
	dir := home
	var last harness.Result
	harness.FollowTutorial(t, home+"/rod", func(language, text string) {
		switch language {
		case "sh":
			require.Zero(t, last.Status)
			last, dir = harness.StartCommand(t, harness.Command(dir, env, "bash", "-ec", text)).Wait(), home+"/rod"
		case "text":
			pattern := strings.NewReplacer(`\.\.\.`, `.*`, "\n", `\n(?s:.*)`).Replace(regexp.QuoteMeta(text))
			last.Says(pattern).Exits(harness.Truth[int](strings.HasPrefix(text, "mpiguard: rank")))
			last = harness.Result{}
		}
	})
	require.Zero(t, last.Status)
	require.Empty(t, harness.Execute(t, dir, env, "gofmt", "-l", "."))
	harness.Execute(t, dir, env, "go", "test")
}
