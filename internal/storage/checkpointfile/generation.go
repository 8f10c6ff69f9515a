package checkpointfile

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Generation is one checkpoint in a series' folder. A newer one has a higher number.
type Generation struct {
	Number int64
	// Name is the file's, within the folder.
	Name string
}

const (
	generationPrefix = "generation-"
	generationSuffix = ".checkpoint"
	// MaxGeneration has as many digits as a name does, so the names sort by age.
	MaxGeneration = 999_999_999_999
)

// GenerationName returns the name of a generation's file.
func GenerationName(number int64) string {
	return fmt.Sprintf("%s%012d%s", generationPrefix, number, generationSuffix)
}

// GenerationNumber is the inverse of GenerationName.
func GenerationNumber(name string) (number int64, isGeneration bool) {
	digits := strings.TrimSuffix(strings.TrimPrefix(name, generationPrefix), generationSuffix)
	number, err := strconv.ParseInt(digits, 10, 64)
	return number, err == nil && number > 0 && number <= MaxGeneration && GenerationName(number) == name
}

// Generations lists a series' folder from the oldest to the newest. It opens no file. A folder or a device with such a name
// is no generation, but a link that leads nowhere is a damaged one.
func Generations(folder string) ([]Generation, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	var generations []Generation
	for _, entry := range entries {
		number, isGeneration := GenerationNumber(entry.Name())
		if !isGeneration {
			continue
		}
		info, err := os.Stat(folder + "/" + entry.Name())
		if err != nil || info.Mode().IsRegular() {
			generations = append(generations, Generation{number, entry.Name()})
		}
	}
	return generations, nil
}
