package harness

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// CodeBlocks returns the blocks of a page that are in this language.
func CodeBlocks(page, language string) []string {
	var code []string
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(TextOf(page), -1) {
		code = append(code, match[1])
	}
	return code
}

// Tutorial is the path of that page.
const Tutorial = "../../docs/tutorial.md"

// FollowTutorial saves the tutorial's files in dir and makes its changes. Its other blocks go to other, in their turn.
func FollowTutorial(t *testing.T, dir string, other func(language, text string)) {
	for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(TextOf(Tutorial), -1) {
		language, text := block[1], block[2]
		heading, body, _ := strings.Cut(text, "\n")
		path := filepath.Join(dir, strings.Trim(heading, "/ "))
		switch language {
		case "go":
			Write(t, path, text)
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
			require.Equal(t, 1, strings.Count(TextOf(path), before), "the places for %s", text)
			Write(t, path, strings.Replace(TextOf(path), before, after, 1))
		default:
			other(language, text)
		}
	}
}
