package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/mpi"
)

func pages() []string { return append([]string{"../README.md"}, get(filepath.Glob("../docs/*.md"))...) }

func textOf(page string) string { return string(get(os.ReadFile(page))) }

func blocks(page, language string) []string {
	var code []string
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(textOf(page), -1) {
		code = append(code, match[1])
	}
	return code
}

func TestManualListsTheSettings(t *testing.T) {
	table := "| Name | Type | Default | Meaning |\n|---|---|---|---|\n"
	for _, p := range mpi.Params() {
		table += fmt.Sprintf("| `%s` | %s | %s | %s |\n", p.Name, p.Type, p.Default, p.Help)
	}
	assert.Contains(t, textOf("../docs/settings.md"), table+"\n")
}

func TestManualListsTheQuirks(t *testing.T) {
	for _, quirk := range mpi.Library().Quirks {
		fault, _, _ := strings.Cut(quirk.Fault, ": ")
		assert.Contains(t, strings.ToLower(textOf("../docs/libraries.md")), strings.ToLower(fault))
		assert.Contains(t, textOf("../docs/libraries.md"), quirk.Setting)
	}
}

func TestLinksOfTheManual(t *testing.T) {
	for _, page := range pages() {
		assert.True(t, page == "../README.md" || strings.Contains(textOf("../README.md"), "docs/"+filepath.Base(page)), "the README lists %s", page)
		for _, link := range regexp.MustCompile(`\]\(([^):# ]+)[)#]`).FindAllStringSubmatch(textOf(page), -1) {
			assert.NoError(t, second(os.Stat(filepath.Join(filepath.Dir(page), link[1]))), "a link of %s", page)
		}
	}
}
