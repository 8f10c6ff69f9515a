package launcher

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// StartsGoPrograms tells whether a launcher's command line shows that all its ranks are Go programs.
// Those live through a USR1, which kills a shell, a copy of files, or a C program.
func (p Process) StartsGoPrograms() bool {
	words := strings.Split(p.commandLine(), "\x00")[1:]
	folders := append(filepath.SplitList(p.Environment()("PATH")), ".")
	// A colon divides the programs of one job. Each is the first word after it that can be run.
	for {
		i := slices.IndexFunc(words, func(word string) bool { return word != "env" && p.program(word, folders) != "" })
		if i < 0 {
			return false
		}
		if _, err := buildinfo.ReadFile(p.program(words[i], folders)); err != nil {
			return false
		}
		colon := slices.Index(words[i:], ":")
		if colon < 0 {
			return true
		}
		words = words[i+colon+1:]
	}
}

// program returns the path of the file that the process would run for a word, or "".
func (p Process) program(word string, folders []string) string {
	if strings.Contains(word, "/") {
		folders = []string{""}
	}
	for _, folder := range folders {
		path := filepath.Join(folder, word)
		if !filepath.IsAbs(path) {
			path = fmt.Sprintf("/proc/%d/cwd/%s", p.PID, path)
		}
		info, err := os.Stat(path)
		if err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path
		}
	}
	return ""
}
