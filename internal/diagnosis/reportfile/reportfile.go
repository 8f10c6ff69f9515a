// Package reportfile keeps reports as JSON files in the report folder.
package reportfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

var reportDir atomic.Pointer[string]

// SaveTo makes Save write to dir. With "", Save does nothing. A later change of the working directory does not move it.
func SaveTo(dir string) {
	absolute, err := filepath.Abs(dir)
	if dir != "" && err == nil {
		dir = absolute
	}
	reportDir.Store(&dir)
}

// Save writes a report as a JSON file, since a launcher can lose the last output.
func Save[R any](kind string, content R) {
	dir := reportDir.Load()
	if dir == nil || *dir == "" {
		return
	}
	name := fmt.Sprintf("%s-%s-rank%d.json", kind, time.Now().UTC().Format("20060102T150405.000000"), whoami.Rank())
	data, err := json.MarshalIndent(content, "", "  ")
	if err == nil {
		err = launcher.CreateFile(filepath.Join(*dir, name), append(data, '\n'))
	}
	if err != nil && !errors.Is(err, launcher.ErrLate) {
		report.Warn("cannot save the report: " + err.Error())
	}
}
