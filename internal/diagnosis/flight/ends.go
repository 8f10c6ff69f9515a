package flight

import (
	"bufio"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
)

// end is a line of a host's list, which a sentinel has added for a rank that ended badly.
type end struct {
	rank, status int
	how          launcher.End
}

// endWords are the ends in a summary's JSON. Version 1 has stored them, and so each word's first End is its meaning there.
var endWords = [...]string{
	launcher.Aborted: "aborted", launcher.Crashed: "crashed", launcher.OutOfMemory: "crashed", launcher.Exited: "exited",
	launcher.Collected: "collected", launcher.Vanished: "vanished", launcher.ExitedLater: "exited", launcher.KilledLater: "vanished",
}

func (e end) afterFinalize() bool {
	return e.how == launcher.ExitedLater || e.how == launcher.KilledLater
}

// ends returns each host's list, in the order in which its ranks ended.
func (j Job) ends() (lists [][]end) {
	for _, stem := range j.stems {
		lists = append(lists, readEnds(stem+EndsSuffix))
	}
	return lists
}

func readEnds(path string) (list []end) {
	file, err := openToRead(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	for lines := bufio.NewScanner(file); lines.Scan(); {
		var e end
		var how string
		_, _ = fmt.Sscan(lines.Text(), &e.rank, &e.status, &how)
		number, err := strconv.Atoi(how)
		if err != nil {
			number = slices.Index(endWords[:], how)
		}
		if number > 0 && number < len(endWords) {
			list = append(list, end{e.rank, e.status, launcher.End(number)})
		}
	}
	return list
}

// DiedInInit tells whether a rank of the attempt has died within Init. An exit there is the library's, which has lost a rank.
func (r Run) DiedInInit() (died bool) {
	for _, e := range readEnds(r.EarlyList()) {
		if e.how == launcher.Aborted || e.status == exit.StatusOf(unix.SIGINT) {
			return died
		}
		died = died || e.how != launcher.Collected && e.status != exit.StatusOf(unix.SIGTERM)
	}
	return died
}

// CannotSucceed tells whether the job can no longer end well. It reads little, so it can be asked often.
func (j Job) CannotSucceed() bool {
	ends := slices.DeleteFunc(slices.Concat(j.ends()...), end.afterFinalize)
	if len(ends) == 0 {
		return false
	}
	if slices.ContainsFunc(ends, func(e end) bool { return e.how == launcher.Aborted }) {
		return true
	}
	h, valid := firstHeader(j.stems[0])
	return valid && (h.Flags&Tolerant == 0 || len(ends) >= int(h.Size)-j.foreign(int(h.Size)).Len())
}
