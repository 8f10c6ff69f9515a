//go:build install

package tests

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
)

// Every Go block of the manual is a whole program, which must end with status 0.
func TestProgramsOfTheManual(t *testing.T) {
	for _, page := range slices.DeleteFunc(pages(), func(page string) bool { return page == tutorial }) {
		for i, code := range blocks(page, "go") {
			if strings.HasPrefix(code, "package main") {
				t.Run(fmt.Sprint(filepath.Base(page), i), func(t *testing.T) {
					t.Parallel()
					dir := t.TempDir()
					write(t, dir+"/main.go", strings.ReplaceAll(code, "github.com/sbromberger/gompi", module+"/tests/gompi"))
					execute(t, ".", nil, "go", "build", "-o", dir+"/main", dir+"/main.go")
					launch(t, 2, program{"env", "-C", dir, "./main"}).succeeds()
				})
			} else {
				require.Equal(t, []string{"../docs/testing.md", "0"}, []string{page, fmt.Sprint(i)}, "TestInstall runs the only other block")
			}
		}
	}
}

// The compiler gets a root in which every header of this machine is there, but MPI's.
func TestBuildWithoutHeaders(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	execute(t, root, nil, "bash", "-ec", `mkdir usr && cp -as /usr/include usr && find usr/include -name '*mpi*' -prune -exec rm -r {} +`)
	env := []string{"CC=gcc", "CGO_CFLAGS=-isysroot " + root, "CGO_LDFLAGS=", "GOFLAGS="}
	built := startCommand(t, command(".", env, "go", "build", module+"/mpi")).wait().fails()
	require.Contains(t, regexp.MustCompile(`.*error.*`).FindString(built.text), "install libopenmpi-dev or libmpich-dev")
}

// publishModule makes a git repository and a module proxy of the working tree, at version v0.0.1.
func publishModule(t *testing.T) (repository, proxy string) {
	repository, proxy = t.TempDir()+"/mpiguard", t.TempDir()
	versions := filepath.Join(proxy, module, "@v")
	write(t, versions+"/v0.0.1.mod", textOf("../go.mod"))
	write(t, versions+"/v0.0.1.info", `{"Version": "v0.0.1"}`)
	write(t, versions+"/list", "v0.0.1\n")
	execute(t, "..", []string{"REPOSITORY=" + repository, "ZIP=" + versions + "/v0.0.1.zip"}, "bash", "-ec", `
		mkdir "$REPOSITORY"
		tar -c --exclude=./.git --exclude=./build . | tar -x -C "$REPOSITORY"
		cd "$REPOSITORY"
		git init -q && git add . && git -c user.name=test -c user.email=test@localhost commit -qm test && git tag v0.0.1
		git archive --prefix=`+module+`@v0.0.1/ -o "$ZIP" v0.0.1`)
	return repository, proxy
}

// moduleSources returns the environments in which go fetches the working tree as a zip, and from git.
func moduleSources(t *testing.T) map[string][]string {
	repository, proxy := publishModule(t)
	// The dependencies come from this machine's module cache, and nothing from the network.
	execute(t, "..", nil, "go", "mod", "download")
	cached := "file://" + strings.TrimSpace(execute(t, ".", nil, "go", "env", "GOMODCACHE")) + "/cache/download"
	with := func(env ...string) []string {
		return append(env, "GOSUMDB=off", "GOMODCACHE="+t.TempDir(), "GOFLAGS=-trimpath -modcacherw "+os.Getenv("GOFLAGS"))
	}
	return map[string][]string{
		"zip": with("GOPROXY=file://" + proxy + "," + cached),
		"git": with("GOPROXY="+cached, "GONOPROXY="+module, "GIT_ALLOW_PROTOCOL=file",
			"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module),
	}
}

func TestInstall(t *testing.T) {
	for source, env := range moduleSources(t) {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			write(t, dir+"/main.go", blocks("../README.md", "go")[0])
			write(t, dir+"/sum/sum_test.go", blocks("../docs/testing.md", "go")[0])
			execute(t, dir, append(env, "GOBIN="+dir), "bash", "-ec", `
				go mod init first && go get `+module+`@v0.0.1 && go mod tidy
				go build && go test ./sum
				go install `+module+`/cmd/mpirun-demo@v0.0.1
				CC=false CGO_ENABLED=0 go install `+module+`/cmd/mpiguard@v0.0.1
				go mod vendor && go build -mod=vendor -o vendored`)
			for _, built := range []string{"first", "vendored"} {
				launch(t, 3, program{dir + "/" + built}).succeeds().times(3, `\d 3\n`)
			}
			launch(t, 2, program{dir + "/mpirun-demo", "fail", "rank"}, "MPIGUARD_REPORT_DIR="+dir).exits(1).says(`outside 0..1\n +main.sendToNobody +tour.go`)
			require.Contains(t, execute(t, dir, nil, dir+"/mpiguard", "report", "."), "outside 0..1")
		})
	}
}

// The commands run as they stand. Each line of output must come in its order, with "..." for any text.
func TestTutorial(t *testing.T) {
	t.Parallel()
	home, tools := t.TempDir(), t.TempDir()
	launcher := mpitest.Command(t, 1)
	write(t, tools+"/mpirun", fmt.Sprintf("#!/bin/sh\nexec timeout 120 %s \"$@\"\n", launcher.Path))
	env := slices.Concat(launcher.Env, moduleSources(t)["zip"], []string{"GOBIN=" + tools, "PATH=" + tools + ":" + os.Getenv("PATH")})
	dir := home
	var last result
	followTutorial(t, home+"/rod", func(language, text string) {
		switch language {
		case "sh":
			require.Zero(t, last.status)
			last, dir = startCommand(t, command(dir, env, "bash", "-ec", text)).wait(), home+"/rod"
		case "text":
			pattern := strings.NewReplacer(`\.\.\.`, `.*`, "\n", `\n(?s:.*)`).Replace(regexp.QuoteMeta(text))
			last.says(pattern).exits(truth[int](strings.HasPrefix(text, "mpiguard: rank")))
			last = result{}
		}
	})
	require.Zero(t, last.status)
	require.Empty(t, execute(t, dir, env, "gofmt", "-l", "."))
	execute(t, dir, env, "go", "test")
}
