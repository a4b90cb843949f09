package prompt

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/node/settings"
)

const (
	maxHistoryLines = 1000
	maxHistoryBytes = maxHistoryLines * 4 * (maxLineRunes + 1)
)

// A history is a term.History that is also appended to a file, which several prompts may share.
type history struct {
	lines []string // The oldest first.
	file  *os.File // Nil if there is none.
}

// open loads the file, and makes it private. It cuts one that has grown to twice the limit.
func (h *history) open(path string) error {
	if info, err := os.Stat(path); path == "" || (err == nil && !info.Mode().IsRegular()) {
		return nil
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	text, err := io.ReadAll(io.LimitReader(file, 2*maxHistoryBytes))
	lines := slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return line == "" || line != escape(line) })
	h.lines = lines[max(len(lines)-maxHistoryLines, 0):]
	if err = errors.Join(err, file.Chmod(0o600)); err == nil && len(lines) > 2*maxHistoryLines {
		if err = file.Truncate(0); err == nil {
			_, err = fmt.Fprintln(file, strings.Join(h.lines, "\n"))
		}
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}
	h.file = file
	return nil
}

func (h *history) close() {
	if h.file != nil {
		_ = h.file.Close()
	}
}

func (h *history) Len() int        { return len(h.lines) }
func (h *history) At(i int) string { return h.lines[len(h.lines)-1-i] }

// Add forgets a line that may hold a secret. One that is no command may be a mistyped AUTH, so it
// can be recalled and mended, but stays out of the file.
func (h *history) Add(line string) {
	if strings.TrimSpace(line) == "" || isCut(line) || (h.Len() > 0 && h.At(0) == line) {
		return
	}
	args, _ := resp.SplitWords([]byte(line))
	command := spec.Lookup(args)
	for i := range args {
		if command != nil && settings.IsSecretArgument(command, args, i) {
			return
		}
	}
	h.lines = append(h.lines[max(len(h.lines)+1-maxHistoryLines, 0):], line)
	if h.file != nil && command != nil && !mayHideSecret(command, args) {
		fmt.Fprintln(h.file, line)
	}
}

// mayHideSecret reports whether a command may have a password after a mistyped keyword: HELLO with
// options, or a CONFIG SET that names no setting.
func mayHideSecret(command *spec.Command, args [][]byte) bool {
	if command.Name == "hello" {
		return len(args) > 2
	}
	for i := 2; command.Name == "config|set" && i < len(args); i += 2 {
		if settings.Find(string(args[i])) == nil {
			return true
		}
	}
	return false
}
