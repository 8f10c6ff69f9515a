package checkpoint

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
)

// folder is a series' shared folder. Only the first rank lists it, or has its claim.
type folder struct {
	path  string
	claim *claim
	// newest is the number of its last generation, whole or not, or zero.
	newest int64
	// damaged holds the generations that a Load has passed over. They do not count as kept.
	damaged map[int64]bool
}

// folderState is what the first rank tells the others at Open.
type folderState struct {
	// Key stands for the folder's path, and ID for this series in it.
	Key, ID string
	// Opening is new at each Open.
	Opening string
	// Newest is the folder's last generation, and Begun the last number that was given out.
	Newest, Begun int64
	// WentBackFrom is a later generation that the folder has had, or zero.
	WentBackFrom int64
}

func (f *folder) pathOf(number int64) string {
	return filepath.Join(f.path, checkpointfile.GenerationName(number))
}

func (f *folder) open() (state folderState, err error) {
	if err := os.MkdirAll(f.path, 0o777); err != nil {
		return state, err
	}
	resolved, err := filepath.EvalSymlinks(f.path)
	if err != nil {
		return state, err
	}
	if f.claim, err = takeClaim(f.path); err != nil {
		return state, err
	}
	numbers, err := f.generations()
	if err != nil {
		return state, err
	}
	state.Newest = slices.Max(append(numbers, 0))
	state.WentBackFrom, err = f.claim.begin(state.Newest)
	state.Key, state.ID, state.Begun = digestOf(resolved), digestOf(f.claim.ID), f.claim.Begun
	return state, err
}

// digestOf returns a short hash of any text, which is safe to use in a file's name.
func digestOf(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

// generations lists their numbers, the newest first.
func (f *folder) generations() (numbers []int64, err error) {
	all, err := checkpointfile.Generations(f.path)
	for _, g := range slices.Backward(all) {
		numbers = append(numbers, g.Number)
	}
	return numbers, err
}

// reserve returns the next generation's number, and removes what interrupted Saves have left.
func (f *folder) reserve() (int64, error) {
	entries, err := os.ReadDir(f.path)
	if err != nil {
		return 0, err
	}
	var leftovers []string
	for _, entry := range entries {
		name, isPartial := strings.CutSuffix(entry.Name(), partialSuffix)
		number, isGeneration := checkpointfile.GenerationNumber(name)
		switch {
		case isGeneration && isPartial && entry.Type().IsRegular():
			leftovers = append(leftovers, filepath.Join(f.path, entry.Name()))
		case isGeneration:
			f.claim.Begun = max(f.claim.Begun, number)
		}
	}
	if f.claim.Begun >= checkpointfile.MaxGeneration {
		return 0, core.Refuse(errhandler.ErrBadFile, "no name is left after %q", checkpointfile.GenerationName(f.claim.Begun))
	}
	numbers, err := f.generations()
	if err != nil {
		return 0, err
	}
	// A Save that has failed after its commit has not recorded it.
	f.claim.InFolder = slices.Max(append(numbers, 0))
	f.claim.Begun++
	if err := f.claim.renew(); err != nil {
		return 0, err
	}
	for _, path := range leftovers {
		removeLeftover(path)
	}
	return f.claim.Begun, nil
}

// noteComplete records a complete generation with that content, which is in the folder or else on the hosts alone.
func (f *folder) noteComplete(c candidate, content uint64) error {
	if c.onHosts {
		f.claim.OnHostsAlone = c.number
	} else {
		f.claim.InFolder = max(f.claim.InFolder, c.number)
		if c.number >= f.claim.OnHostsAlone {
			f.claim.OnHostsAlone = 0
		}
	}
	if content != f.claim.Content {
		core.NoteSaved()
	}
	f.claim.Content = content
	return f.claim.renew()
}

// prune keeps so many generations, of which the newest has that number and is durable. A file that stays is no failure of the Save.
func (f *folder) prune(newest int64, keep int) {
	numbers, failure := f.generations()
	for _, number := range numbers {
		path := f.pathOf(number)
		switch {
		case number > newest || !isOurs(path):
		case keep == 0:
			err := os.Remove(path)
			if !errors.Is(err, os.ErrNotExist) {
				failure = cmp.Or(failure, err)
			}
		case !f.damaged[number]:
			keep--
		}
	}
	if failure != nil {
		report.Warn("an old generation stays: " + failure.Error())
	}
}

// isOurs tells whether a file starts as a checkpoint does. A link or another kind of file with a generation's name must not be removed.
func isOurs(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular() && startsWith(path, []byte(checkpointfile.Magic[:min(info.Size(), int64(len(checkpointfile.Magic)))]))
}
