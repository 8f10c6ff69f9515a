//go:build install

package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/mpi/mpitest"
)

func blocks(page, language string) []string {
	var code []string
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(textOf(page), -1) {
		code = append(code, match[1])
	}
	return code
}

func write(t *testing.T, path, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o777))
}

// Every Go block of the manual is a whole program, which must end with status 0.
func TestProgramsOfTheManual(t *testing.T) {
	for _, page := range pages() {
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

func TestBatchScriptOfTheManual(t *testing.T) {
	t.Parallel()
	dir, cmd := t.TempDir(), mpitest.Command(t, 2)
	write(t, dir+"/mpirun", fmt.Sprintf("#!/bin/sh\nexec %s \"$@\"\n", strings.Join(cmd.Args, " ")))
	require.NoError(t, os.Symlink(demo(t)[0], dir+"/mpirun-demo"))
	cmd.Path, cmd.Dir = "/bin/bash", dir
	cmd.Args = []string{"bash", "-e", "-c", blocks("../docs/events.md", "bash")[0]}
	checksumOf(startCommand(t, cmd, "PATH="+dir+":"+os.Getenv("PATH")).wait())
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

func TestInstall(t *testing.T) {
	repository, proxy := publishModule(t)
	// The dependencies come from this machine's module cache, and nothing from the network.
	execute(t, "..", nil, "go", "mod", "download")
	cached := "file://" + strings.TrimSpace(execute(t, ".", nil, "go", "env", "GOMODCACHE")) + "/cache/download"
	for source, env := range map[string][]string{
		"zip": {"GOPROXY=file://" + proxy + "," + cached},
		"git": {"GOPROXY=" + cached, "GONOPROXY=" + module, "GIT_ALLOW_PROTOCOL=file",
			"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module},
	} {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			env = append(env, "GOSUMDB=off", "GOMODCACHE="+t.TempDir(), "GOBIN="+dir, "GOFLAGS=-trimpath -modcacherw "+os.Getenv("GOFLAGS"))
			write(t, dir+"/main.go", blocks("../README.md", "go")[0])
			write(t, dir+"/sum/sum_test.go", blocks("../docs/testing.md", "go")[0])
			execute(t, dir, env, "bash", "-ec", `
				go mod init first && go get `+module+`@v0.0.1 && go mod tidy
				go build && go test ./sum
				go install `+module+`/cmd/mpirun-demo@v0.0.1
				go mod vendor && go build -mod=vendor -o vendored`)
			for _, built := range []string{"first", "vendored"} {
				launch(t, 3, program{dir + "/" + built}).succeeds().times(3, `\d 3\n`)
			}
			launch(t, 2, program{dir + "/mpirun-demo", "fail", "rank"}).exits(1).says(`outside 0..1\n +main.sendToNobody +tour.go`)
		})
	}
}
