package launcher

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Process is a process of this host. Its start tells it from a later one that gets the same id.
type Process struct {
	PID     int
	started string
}

// State is what the kernel says of a process at one moment.
type State struct {
	Process
	Name          string
	Parent, Group int
	// Exiting says that it has begun to end, and Ended that it only waits to be collected.
	Exiting, Ended bool
}

// Find looks at the process that has the id now. It finds none on a system without /proc.
func Find(pid int) (s State, found bool) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The name may hold anything, so the fields are counted from its end.
	text := string(stat)
	start, end := strings.Index(text, "("), strings.LastIndex(text, ")")
	fields := strings.Fields(text[end+1:])
	const state, parent, group, flags, threads, started = 0, 1, 2, 6, 17, 19
	if start < 0 || len(fields) <= started {
		return s, false
	}
	s = State{Process: Process{pid, fields[started]}, Name: text[start+1 : end], Ended: fields[state] == "Z" && fields[threads] == "1"}
	s.Parent, _ = strconv.Atoi(fields[parent])
	s.Group, _ = strconv.Atoi(fields[group])
	const exiting = 4 // the kernel's PF_EXITING
	kernelFlags, _ := strconv.Atoi(fields[flags])
	s.Exiting = kernelFlags&exiting != 0
	return s, true
}

// Alive tells whether the process still runs.
func (p Process) Alive() bool {
	now, found := Find(p.PID)
	return found && now.Process == p && !now.Ended
}

// Signal sends sig, unless the process has ended. Package os holds it by a pidfd where
// the kernel has them, so its id cannot pass to another between the test and the signal.
func (p Process) Signal(sig syscall.Signal) {
	handle, err := os.FindProcess(p.PID)
	if err != nil {
		return
	}
	if p.Alive() {
		_ = handle.Signal(sig)
	}
	_ = handle.Release()
}

// Children lists the process's own children.
func (p Process) Children() (children []State) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.PID))
	for _, list := range lists {
		ids, _ := os.ReadFile(list)
		for id := range strings.FieldsSeq(string(ids)) {
			pid, _ := strconv.Atoi(id)
			child, found := Find(pid)
			if found && child.Parent == p.PID {
				children = append(children, child)
			}
		}
	}
	return children
}

// Descendants lists its children, their children, and so on.
func (p Process) Descendants() []State {
	all := p.Children()
	for i := 0; i < len(all); i++ {
		all = append(all, all[i].Children()...)
	}
	return all
}

// Ancestors lists its parent, that one's parent, and so on.
func (p Process) Ancestors() (ancestors []State) {
	for s, found := Find(p.PID); found; {
		s, found = Find(s.Parent)
		if found {
			ancestors = append(ancestors, s)
		}
	}
	return ancestors
}

// Self returns this process.
func Self() Process {
	self, _ := Find(os.Getpid())
	return self.Process
}

// LocalPID returns the id of the outermost launcher above this process, or 0 if that is on another host.
func LocalPID() (pid int) {
	for _, above := range Self().Ancestors() {
		if IsProgram(above.Name) {
			pid = above.PID
		}
	}
	return pid
}

// Environment returns a lookup in the environment with which the process was started.
func (p Process) Environment() (getenv func(string) string) {
	block, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", p.PID))
	variables := "\x00" + string(block)
	return func(name string) string {
		_, rest, _ := strings.Cut(variables, "\x00"+name+"=")
		value, _, _ := strings.Cut(rest, "\x00")
		return value
	}
}

// Catches tells whether the process has a handler for sig.
func (p Process) Catches(sig syscall.Signal) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID))
	_, rest, _ := strings.Cut(string(status), "\nSigCgt:")
	var caught uint64
	_, _ = fmt.Sscanf(rest, "%x", &caught)
	return caught>>(sig-1)&1 != 0
}

// Raise sends sig to this process.
func Raise(sig syscall.Signal) { _ = syscall.Kill(os.Getpid(), sig) }
