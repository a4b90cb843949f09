package spec

import (
	"bytes"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/resp"
)

const (
	indexSize     = 2048 // Several times the number of commands, so that probes are few.
	maxWordBytes  = 32   // No command's name is longer.
	maxQuoteBytes = 128  // How much of a client's text an error repeats.
)

// index is an open-addressed hash table. Unlike a map it needs no lower-case copy of a name.
var index = func() (slots [indexSize]*Command) {
	for _, c := range table {
		i := hash(c.Parent, []byte(c.word))
		for slots[i] != nil {
			i = (i + 1) % indexSize
		}
		slots[i] = c
	}
	return slots
}()

func hash(parent *Command, word []byte) uint32 {
	var h uint32
	if parent != nil {
		h = uint32(parent.ID)
	}
	for _, b := range word {
		h = h*31 + uint32(b|0x20)
	}
	return h % indexSize
}

func find(parent *Command, word []byte) *Command {
	if len(word) > maxWordBytes {
		return nil
	}
	for i := hash(parent, word); ; i = (i + 1) % indexSize {
		if c := index[i]; c == nil || (c.Parent == parent && Is(word, c.word)) {
			return c
		}
	}
}

// Is reports whether arg is the lower-case word, ignoring ASCII case.
func Is(arg []byte, word string) bool {
	if len(arg) != len(word) {
		return false
	}
	for i, b := range arg {
		if 'A' <= b && b <= 'Z' {
			b += 'a' - 'A'
		}
		if b != word[i] {
			return false
		}
	}
	return true
}

// Named returns the command with a full name such as "get" or "object|encoding", in any
// case, or nil.
func Named(name string) *Command {
	word, subword, nested := strings.Cut(name, "|")
	c := find(nil, []byte(word))
	if c == nil || !nested {
		return c
	}
	return find(c, []byte(subword))
}

// Lookup returns the command or subcommand that a command line names, or nil.
// It does not check the arity.
func Lookup(args [][]byte) *Command {
	if len(args) == 0 {
		return nil
	}
	c := find(nil, args[0])
	if c == nil || c.Subcommands == nil || len(args) == 1 {
		return c
	}
	return find(c, args[1])
}

// Resolve returns the command or subcommand that a command line names, having checked its
// arity. It allocates only to fail, with a resp.Error.
func Resolve(args [][]byte) (*Command, error) { return ResolveIn(false, args) }

// ResolveIn is Resolve for the Sentinel port, or for the others.
func ResolveIn(sentinel bool, args [][]byte) (*Command, error) {
	c := Lookup(args)
	if c == nil || !c.Exists(sentinel) {
		return nil, unknownError(sentinel, args)
	}
	if !c.Accepts(len(args)) {
		return nil, c.ArityError()
	}
	return c, nil
}

// ArityError returns the error for a wrong number of arguments.
func (c *Command) ArityError() error {
	return resp.Error("ERR wrong number of arguments for '" + c.Name + "' command")
}

// SubcommandError returns the error for a subcommand that has arguments it does not know.
func SubcommandError(args [][]byte) error {
	return resp.Error("ERR unknown subcommand or wrong number of arguments for " + Quote(args[1], maxQuoteBytes) +
		". Try " + strings.ToUpper(string(args[0])) + " HELP.")
}

func unknownError(sentinel bool, args [][]byte) error {
	if len(args) == 0 {
		args = [][]byte{nil}
	}
	if c := find(nil, args[0]); c != nil && c.Exists(sentinel) {
		return resp.Error("ERR unknown subcommand " + Quote(args[1], maxQuoteBytes) + ". Try " + c.Title() + " HELP.")
	}
	var rest string
	for i := 1; i < len(args) && len(rest) < maxQuoteBytes; i++ {
		rest += Quote(args[i], maxQuoteBytes-len(rest)) + " "
	}
	return resp.Error("ERR unknown command " + Quote(args[0], maxQuoteBytes) + ", with args beginning with: " + rest)
}

var lineBreaks = strings.NewReplacer("\r", " ", "\n", " ")

// Quote shows a client's text as Redis does: on one line, up to a zero byte or the limit.
func Quote(text []byte, limit int) string {
	text, _, _ = bytes.Cut(text[:min(len(text), limit)], []byte{0})
	return "'" + lineBreaks.Replace(string(text)) + "'"
}
