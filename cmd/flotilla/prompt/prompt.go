// Package prompt is `flotilla cli`: it sends commands that are typed, piped or given as
// arguments, and prints their replies as redis-cli does.
package prompt

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/term"

	"github.com/flotilla-kv/flotilla/client"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

// ErrReported means that a command got an error reply, which has been printed.
var ErrReported = errors.New("a command failed")

var errQuotes = errors.New("a quote is not closed, or its word goes on after it")

// Config says what to run, and where.
type Config struct {
	Endpoint client.Endpoint
	DB       uint
	// Command is the one command to run. Without it, commands are read from In.
	Command []string
	// HistoryPath is the file that keeps what is typed, or "" for none.
	HistoryPath string
	// MaxLineBytes bounds a line from a pipe.
	MaxLineBytes    int
	In, Out, ErrOut *os.File
}

// Run runs commands until there are no more, or ctx ends.
func Run(ctx context.Context, cfg Config) error {
	out := &printer{out: cfg.Out, errOut: cfg.ErrOut, raw: !isTerminal(cfg.Out)}
	s := newSession(cfg.Endpoint, cfg.DB, out)
	defer s.hangUp()
	var err error
	switch {
	case len(cfg.Command) > 0:
		err = s.run(ctx, resp.Args(cfg.Command...))
	case isTerminal(cfg.In) && isTerminal(cfg.Out) && os.Getenv("TERM") != "dumb":
		return converse(ctx, s, cfg)
	default:
		err = runLines(ctx, s, cfg.In, cfg.MaxLineBytes)
	}
	if errors.Is(err, errQuit) {
		err = nil
	}
	if err == nil && out.sawError {
		return ErrReported
	}
	return err
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// runLines goes on after an error reply. It stops at a line that it cannot read or get an answer
// to, since those that follow may depend on it.
func runLines(ctx context.Context, s *session, in io.Reader, maxBytes int) error {
	scanner := bufio.NewScanner(in)
	scanner.Buffer(nil, maxBytes)
	lines := make(chan []byte)
	go func() { // It ends with the process at the latest.
		defer close(lines)
		for scanner.Scan() {
			lines <- slices.Clone(scanner.Bytes())
		}
	}()
	for number := 1; ctx.Err() == nil; number++ {
		var err error
		select {
		case line, more := <-lines:
			if more {
				err = s.runLine(ctx, line)
			} else if err = scanner.Err(); err == nil {
				return nil
			}
		case <-ctx.Done():
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	return errInterrupted
}

func (s *session) runLine(ctx context.Context, line []byte) error {
	args, balanced := resp.SplitWords(line)
	switch {
	case bytes.IndexByte(line, 0) >= 0:
		return errors.New(`a zero byte must be written "\x00"`)
	case !balanced:
		return errQuotes
	case len(args) == 0:
		return nil
	}
	return s.run(ctx, args)
}
