package settings

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/flotilla-kv/flotilla/fsm/acl"
	"github.com/flotilla-kv/flotilla/fsm/resp"
)

const (
	maxFileBytes    = 4 << 20
	maxIncludeDepth = 16
	// maxNameBytes is how much of an unknown name is looked at.
	maxNameBytes = 64
)

// A File is what a file in redis.conf syntax says, with those that it includes.
type File struct {
	Given       Texts
	notFollowed map[string]string // What to show, by directive.
}

// ReadFile reads a file. Its errors name the line, but repeat no value, which may be a secret.
func ReadFile(path string) (*File, error) {
	f := &File{Given: Texts{}, notFollowed: map[string]string{}}
	return f, f.read(path, 0)
}

// NotFollowed lists the directives that the file has and a node passes over.
func (f *File) NotFollowed() []string { return slices.Sorted(maps.Values(f.notFollowed)) }

func (f *File) read(path string, depth int) error {
	text, err := readText(path)
	if err != nil {
		return err
	}
	for i, line := range bytes.Split(text, []byte("\n")) {
		words, err := wordsOf(line)
		switch {
		case len(words) == 0:
		case words[0] == "include":
			err = f.include(words[1:], depth+1)
		default:
			err = f.take(words[0], words[1:])
		}
		if _, placed := errors.AsType[lineError](err); placed {
			return err
		} else if err != nil {
			return lineError{fmt.Errorf("%s, line %d: %w", path, i+1, err)}
		}
	}
	return nil
}

// A lineError says where it is, so the files that include that one add nothing.
type lineError struct{ error }

// readText heeds a byte order mark, and otherwise leaves the bytes as they are.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	switch {
	case err != nil:
	case len(text) > maxFileBytes:
		err = fmt.Errorf("%s is larger than %d MiB", path, maxFileBytes>>20)
	case bytes.IndexByte(text, 0) >= 0:
		err = fmt.Errorf("%s is not text: it has a zero byte", path)
	case bytes.IndexByte(text, '\n') < 0 && bytes.IndexByte(bytes.TrimSpace(text), '\r') >= 0:
		// It would read as one comment, guards and all.
		err = fmt.Errorf("%s has lines that end in CR alone; save it with LF or CRLF", path)
	}
	return text, err
}

// wordsOf returns the words of a line, the first in lower case, or none for a comment.
func wordsOf(line []byte) ([]string, error) {
	if line = bytes.TrimSpace(line); len(line) == 0 || line[0] == '#' {
		return nil, nil
	}
	split, balanced := resp.SplitWords(line)
	if !balanced {
		return nil, errors.New("a quote is not closed, or does not end its word")
	}
	words := []string{strings.ToLower(string(split[0]))}
	for _, word := range split[1:] {
		words = append(words, string(word))
	}
	return words, nil
}

func (f *File) include(args []string, depth int) (err error) {
	if err := wantOne(args); err != nil {
		return fmt.Errorf("include: %w", err)
	} else if depth > maxIncludeDepth {
		return fmt.Errorf("files include each other more than %d deep", maxIncludeDepth)
	}
	paths := []string{args[0]}
	if !filepath.IsAbs(paths[0]) { // Redis has changed to the folder of an earlier dir by now.
		paths[0] = filepath.Join(f.Given["dir"], paths[0])
	}
	if strings.ContainsAny(args[0], "*?[") {
		paths, err = filepath.Glob(paths[0])
	}
	for _, path := range paths {
		if err := f.read(path, depth); err != nil {
			return err
		}
	}
	return err
}

func wantOne(args []string) error {
	if len(args) != 1 {
		return cmp.Or(wantNoComment(args), fmt.Errorf("it takes one value, not %d", len(args)))
	}
	return nil
}

func wantNoComment(args []string) error {
	if len(args) > 1 && slices.ContainsFunc(args[1:], func(arg string) bool { return strings.HasPrefix(arg, "#") }) {
		return errors.New("a comment needs a line of its own")
	}
	return nil
}

// take deals with one directive.
func (f *File) take(name string, args []string) (err error) {
	s, text := byName[name], strings.Join(args, " ")
	switch {
	case s == nil && !KnownToRedis(name):
		name, _, _ = strings.Cut(name[:min(len(name), maxNameBytes)], "=")
		return fmt.Errorf("there is no setting %q; the nearest is %q", name, nearestName(name))
	case len(args) == 0:
		err = errors.New("it needs a value")
	case s == nil && mustBeFollowed(name, text):
		err = errors.New("it guards access or sets up replication, and Flotilla cannot follow it; remove the line to start without it")
	case s == nil:
		f.notFollowed[name] = name
	case s.Scope == Constant:
		f.notFollowed[s.Name] = name
		if _, err := s.Canonical(text); err == nil {
			delete(f.notFollowed, s.Name)
		}
	case name == "bind":
		err = cmp.Or(wantNoComment(args), f.bind(s, args))
	case name == User: // A password's hash starts as a comment does, and a password may hold a space.
		err = f.Given.Add(s, strings.Join(append(args[:1:1], acl.HashPasswords(args[1:])...), " "))
	case s.isList:
		err = cmp.Or(wantNoComment(args), f.Given.Add(s, text))
	default:
		err = cmp.Or(wantOne(args), f.Given.Add(s, text))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// bind picks the one address that a node listens on. Peers need one that is not loopback, if there
// is any. One that starts with "-" may not exist, and so comes last.
func (f *File) bind(s *Setting, addrs []string) error {
	rank := func(addr string) int {
		switch {
		case strings.HasPrefix(addr, "-"):
			return 2
		case IsLoopback(addr):
			return 1
		}
		return 0
	}
	slices.SortStableFunc(addrs, func(a, b string) int { return rank(a) - rank(b) })
	if delete(f.notFollowed, s.Name); len(addrs) > 1 {
		f.notFollowed[s.Name] = "bind(" + strings.Join(addrs[1:], ",") + ")"
	}
	addr := strings.TrimPrefix(addrs[0], "-")
	return f.Given.Add(s, cmp.Or(map[string]string{"*": "0.0.0.0", "::*": "::"}[addr], addr))
}

// IsLoopback reports whether a host, by its spelling alone, is this machine's loopback.
func IsLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return (err == nil && ip.IsLoopback()) || strings.EqualFold(host, "localhost")
}
