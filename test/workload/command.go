package workload

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/resp"
	"github.com/flotilla-kv/flotilla/fsm/spec"
	"github.com/flotilla-kv/flotilla/slots"
)

// A Command is a name and its arguments. Its methods are safe on a malformed one.
type Command []string

// ParseCommand splits a line at spaces. An argument in double quotes is a Go string literal.
func ParseCommand(line string) (Command, error) {
	var c Command
	for rest := strings.TrimSpace(line); rest != ""; rest = strings.TrimLeft(rest, " ") {
		if rest[0] != '"' {
			var word string
			word, rest, _ = strings.Cut(rest, " ")
			c = append(c, word)
			continue
		}
		quoted, err := strconv.QuotedPrefix(rest)
		if err != nil {
			return nil, fmt.Errorf("bad quotes in %q: %w", line, err)
		}
		word, _ := strconv.Unquote(quoted)
		c, rest = append(c, word), rest[len(quoted):]
	}
	return c, nil
}

// String returns the line that ParseCommand reads back.
func (c Command) String() string {
	words := make([]string, len(c))
	for i, word := range c {
		words[i] = strconv.QuoteToASCII(word)
		if word != "" && len(words[i]) == len(word)+2 && !strings.Contains(word, " ") {
			words[i] = word
		}
	}
	return strings.Join(words, " ")
}

// Name returns the command's name in lower case.
func (c Command) Name() string { return strings.ToLower(c.Arg(0)) }

// Arg returns argument i, the name being 0, or "" if there is none.
func (c Command) Arg(i int) string {
	if i < 0 || i >= len(c) {
		return ""
	}
	return c[i]
}

// Int returns argument i, and whether it is there and Redis reads it as an integer.
func (c Command) Int(i int) (int64, bool) { return resp.ParseInt([]byte(c.Arg(i))) }

// Between reports whether argument i is an integer from low to high.
func (c Command) Between(i int, low, high int64) bool {
	n, ok := c.Int(i)
	return ok && low <= n && n <= high
}

// Is reports whether argument i is the keyword, in any case.
func (c Command) Is(i int, keyword string) bool { return strings.EqualFold(c.Arg(i), keyword) }

// Has reports whether any argument is the keyword, in any case.
func (c Command) Has(keyword string) bool {
	return slices.ContainsFunc(c[1:], func(arg string) bool { return strings.EqualFold(arg, keyword) })
}

// Bytes returns the arguments as a server sees them.
func (c Command) Bytes() [][]byte {
	args := make([][]byte, len(c))
	for i, arg := range c {
		args[i] = []byte(arg)
	}
	return args
}

// Keys returns the arguments that are keys.
func (c Command) Keys() [][]byte {
	args := c.Bytes()
	command, err := spec.Resolve(args)
	if err != nil {
		return nil
	}
	return command.AppendKeys(nil, args)
}

// CanBlock reports whether c is a blocking command, which must run inside MULTI so as not to wait.
func (c Command) CanBlock() bool {
	command := spec.Named(c[0])
	return command != nil && command.Has(spec.Blocking) && command.Accepts(len(c)) && command.MayBlock(c.Bytes())
}

// spansSlots reports whether a cluster would refuse c, where a standalone Redis would run it.
func (c Command) spansSlots() bool {
	keys := c.Keys()
	return slices.ContainsFunc(keys, func(key []byte) bool { return slots.Of(key) != slots.Of(keys[0]) })
}

// A Session is the state of a connection that affects replies.
type Session struct {
	DB    int
	Proto resp.Proto
}

// Follow changes the session if c is a SELECT or HELLO, and reports whether it was.
func (s *Session) Follow(c Command) bool {
	n, _ := c.Int(1)
	switch c.Name() {
	case "select":
		s.DB = int(n)
	case "hello":
		s.Proto = resp.Proto(n)
	default:
		return false
	}
	return true
}

// Reach changes the session to another, and returns the commands that do so on a connection.
func (s *Session) Reach(to Session) []Command {
	var commands []Command
	if s.DB != to.DB {
		commands = append(commands, Command{"SELECT", strconv.Itoa(to.DB)})
	}
	if s.Proto != to.Proto {
		commands = append(commands, Command{"HELLO", strconv.Itoa(int(to.Proto))})
	}
	*s = to
	return commands
}

// A Step is a command and the session that it runs in.
type Step struct {
	Session
	Command Command
}

// withCompanions surrounds the step with the commands that its rule asks for.
func (s Step) withCompanions() []Step {
	rule := RuleFor(s.Command)
	var steps []Step
	if rule.Probe != nil {
		steps = Step{s.Session, rule.Probe}.withCompanions()
	}
	steps = append(steps, s)
	if rule.Then != nil {
		steps = append(steps, Step{s.Session, rule.Then}.withCompanions()...)
	}
	return steps
}
