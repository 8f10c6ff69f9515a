package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"slices"
	"strings"
	"text/tabwriter"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
	"github.com/mpiguard/mpiguard/internal/storage/export"
)

func checkpoint(args []string) (status int, err error) {
	words, err := parseAround(newFlags(), args)
	if err != nil {
		return 0, err
	}
	if len(words) == 0 {
		return 0, mistake("checkpoint needs ls, verify or export")
	}
	command, operands := commandOf(words[0]), words[1:]
	switch {
	case command == "ls" && len(operands) == 1:
		return eachCheckpoint(operands[0], listCheckpoint)
	case command == "verify" && len(operands) == 1:
		return eachCheckpoint(operands[0], verifyCheckpoint)
	case command == "export" && len(operands) == 3:
		return 0, exportItem(operands[0], operands[1], operands[2])
	case command == "ls" || command == "verify":
		return 0, mistake("checkpoint %s takes one file or folder", command)
	case command == "export":
		return 0, mistake("checkpoint export takes a file or folder, an item's name and the output's name")
	case command == "help":
		return 0, flag.ErrHelp
	}
	return 0, mistake("checkpoint has ls, verify and export, and no %q", words[0])
}

// checkpointsAt returns a series' generations from the oldest on, or else the path itself.
func checkpointsAt(path string) (files []string, isSeries bool, err error) {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return []string{path}, false, nil // Opening it gives the error.
	}
	generations, err := checkpointfile.Generations(path)
	if err != nil {
		return nil, true, about(path, err)
	}
	if len(generations) == 0 {
		return nil, true, fmt.Errorf("the folder %q holds no generation of a series", path)
	}
	for _, generation := range generations {
		files = append(files, strings.TrimSuffix(path, "/")+"/"+generation.Name)
	}
	return files, true, nil
}

// about puts a file's name, in quotes, before the cause of a failure.
func about(path string, err error) error {
	var named *fs.PathError
	if errors.As(err, &named) {
		err = named.Err
	}
	return fmt.Errorf("%q: %w", path, err)
}

// eachCheckpoint runs action on the file, or on each generation of a series. It goes on after a fault, so that a damaged generation does not hide the others.
func eachCheckpoint(path string, action func(path string, r *checkpointfile.Reader) (faults []error)) (status int, err error) {
	files, isSeries, err := checkpointsAt(path)
	for i, file := range files {
		r, err := checkpointfile.Open(file)
		if isSeries && i < len(files)-1 && errors.Is(err, fs.ErrNotExist) && !isLink(file) {
			continue // A running job has removed it meanwhile.
		}
		faults := []error{err}
		if err == nil {
			faults = action(file, r)
			r.Close()
		}
		for _, fault := range faults {
			say("%v", about(file, fault))
			status = 1
		}
	}
	return status, err
}

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

func summaryOf(path string, r *checkpointfile.Reader) string {
	items := "1 item"
	if len(r.Items) != 1 {
		items = fmt.Sprint(len(r.Items), " items")
	}
	return fmt.Sprintf("%s: format version %d, %s, %d bytes", export.Printable(path), r.Version, items, r.Size)
}

func listCheckpoint(path string, r *checkpointfile.Reader) (faults []error) {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "  NAME\tTYPE\tSHAPE\tBYTES")
	for _, item := range r.Items {
		_, _ = fmt.Fprintf(table, "  %s\t%s\t%s\t%d\n", export.Printable(item.Name), export.Printable(item.Element.String()), shapeOf(item), item.Bytes())
	}
	_ = table.Flush()
	if _, err := fmt.Printf("%s\n%s", summaryOf(path, r), &text); err != nil {
		return []error{fmt.Errorf("cannot print its items: %w", errors.Unwrap(err))}
	}
	return nil
}

func shapeOf(item checkpointfile.Item) string {
	if item.Single {
		return "single"
	}
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(export.Shape(item)), "[]"), " ", "x")
}

func verifyCheckpoint(path string, r *checkpointfile.Reader) (faults []error) {
	faults = r.Verify()
	if len(faults) == 0 {
		fmt.Printf("%s, all whole\n", summaryOf(path, r))
	}
	return faults
}

func exportItem(path, name, out string) error {
	format, err := export.FormatOf(out)
	if err != nil {
		return usageError{err}
	}
	files, isSeries, err := checkpointsAt(path)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(files, func(file string) bool { return isSameFile(file, out) }) {
		return fmt.Errorf("the output %q is the checkpoint itself", out)
	}
	if isSeries {
		path, err = newestWhole(path, files)
		if err != nil {
			return err
		}
	}
	r, err := checkpointfile.Open(path)
	if err != nil {
		return about(path, err)
	}
	defer r.Close()
	item, err := findItem(r.Items, name)
	if err != nil {
		return about(path, err)
	}
	ctx, stop := untilSignalled()
	defer stop()
	err = export.Replace(ctx, out, func(w io.Writer) error { return format.Write(w, r, item) })
	if err != nil {
		return fmt.Errorf("%q: cannot export %q: %w", path, item.Name, err)
	}
	return nil
}

func isSameFile(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

// newestWhole picks the generation that Load would take from the folder. Like Load, it goes further back only for damage,
// which includes a name without a file.
func newestWhole(folder string, files []string) (string, error) {
	for _, file := range slices.Backward(files) {
		r, err := checkpointfile.Open(file)
		if err == nil {
			err = cmp.Or(r.Verify()...)
			r.Close()
		}
		switch {
		case err == nil:
			say("taking %q", file)
			return file, nil
		case !errors.Is(err, checkpointfile.ErrDamaged) && !errors.Is(err, fs.ErrNotExist):
			return "", about(file, err)
		}
		say("passing over %v", about(file, err))
	}
	return "", fmt.Errorf("no generation in %q is whole", folder)
}

// findItem takes a name as it is stored, or as ls shows it.
func findItem(items []checkpointfile.Item, name string) (checkpointfile.Item, error) {
	i := slices.IndexFunc(items, func(item checkpointfile.Item) bool { return item.Name == name })
	if i < 0 {
		i = slices.IndexFunc(items, func(item checkpointfile.Item) bool { return export.Printable(item.Name) == name })
	}
	if i >= 0 {
		return items[i], nil
	}
	for _, item := range items {
		if strings.EqualFold(strings.TrimSpace(item.Name), strings.TrimSpace(name)) {
			return item, fmt.Errorf("it has no item %q, but it has %q, and case and spaces count", name, item.Name)
		}
	}
	return checkpointfile.Item{}, fmt.Errorf("it has no item %q; mpiguard checkpoint ls lists its items", name)
}

// untilSignalled lets an export remove its partial file before the command ends.
func untilSignalled() (context.Context, context.CancelFunc) {
	signals := []os.Signal{unix.SIGTERM}
	for _, sig := range []os.Signal{unix.SIGINT, unix.SIGHUP} {
		if !signal.Ignored(sig) { // As under nohup.
			signals = append(signals, sig)
		}
	}
	return signal.NotifyContext(context.Background(), signals...)
}
