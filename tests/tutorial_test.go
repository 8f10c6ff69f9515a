//go:build install || slurm

package tests

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const tutorial = "../docs/tutorial.md"

// followTutorial saves the tutorial's files in dir and makes its changes. Its other blocks go to other, in their turn.
func followTutorial(t *testing.T, dir string, other func(language, text string)) {
	for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(textOf(tutorial), -1) {
		language, text := block[1], block[2]
		heading, body, _ := strings.Cut(text, "\n")
		path := filepath.Join(dir, strings.Trim(heading, "/ "))
		switch language {
		case "go":
			write(t, path, text)
		case "diff":
			var before, after string
			for line := range strings.Lines(body) {
				if line[0] != '+' {
					before += line[1:]
				}
				if line[0] != '-' {
					after += line[1:]
				}
			}
			require.Equal(t, 1, strings.Count(textOf(path), before), "the places for %s", text)
			write(t, path, strings.Replace(textOf(path), before, after, 1))
		default:
			other(language, text)
		}
	}
}
