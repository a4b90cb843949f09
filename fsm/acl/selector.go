package acl

import (
	"errors"
	"slices"
	"strings"

	"github.com/flotilla-kv/flotilla/fsm/spec"
)

// The reasons that a rule is refused, in Redis's words.
var (
	errSyntax       = errors.New("Syntax error")                                        //nolint:staticcheck // A reply.
	errUnknown      = errors.New("Unknown command or category name in ACL")             //nolint:staticcheck // A reply.
	errNestedArg    = errors.New("Allowing first-arg of a subcommand is not supported") //nolint:staticcheck // A reply.
	errAfterAllKeys = afterAll("allkeys", "resetkeys", "patterns")
	errAfterAllChan = afterAll("allchannels", "resetchannels", "channels")
)

func afterAll(flag, reset, things string) error {
	return errors.New("Adding a pattern after the * pattern (or the '" + flag + "' flag) is not valid and does not have any effect. " +
		"Try '" + reset + "' to start with an empty list of " + things)
}

// An access is a set of ways to use a key.
type access uint8

const (
	read access = 1 << iota
	write
)

type keyPattern struct {
	pattern []byte
	access  access
}

// A Selector is one set of permissions. A command is allowed if any one selector allows all of it.
type Selector struct {
	fromAll      bool     // The rules start from +@all, not -@all.
	commandRules []string // As they were given, without those that later ones made void.
	allowed      []bool   // By command.
	firstArgs    map[*spec.Command][]string

	allKeys, allChannels bool
	keys                 []keyPattern
	channels             [][]byte
}

func newSelector() Selector { return Selector{allowed: make([]bool, len(spec.All()))} }

func (s *Selector) apply(rule string) error {
	switch word := lower(rule); {
	case word == "allkeys" || word == "~*" || word == "resetkeys":
		s.allKeys, s.keys = word != "resetkeys", nil
	case word == "allchannels" || word == "&*" || word == "resetchannels":
		s.allChannels, s.channels = word != "resetchannels", nil
	case word == "allcommands" || word == "+@all" || word == "nocommands" || word == "-@all":
		s.fromAll, s.commandRules, s.firstArgs = word[0] == 'a' || word[0] == '+', nil, nil
		s.allowed = slices.Repeat([]bool{s.fromAll}, len(s.allowed))
	case rule[0] == '~' || rule[0] == '%':
		return s.addKeys(rule)
	case rule[0] == '&':
		return s.addChannels(rule[1:])
	case rule[0] == '+' || rule[0] == '-':
		return s.changeCommands(word)
	default:
		return errSyntax
	}
	return nil
}

// lower is strings.ToLower for text that need not be UTF-8.
func lower(text string) string {
	b := []byte(text)
	for i, c := range b {
		if 'A' <= c && c <= 'Z' {
			b[i] += 'a' - 'A'
		}
	}
	return string(b)
}

func hasSpace(text string) bool { return strings.ContainsAny(text, " \t\r\n\v\f\x00") }

func (s *Selector) addKeys(rule string) error {
	if s.allKeys {
		return errAfterAllKeys
	}
	letters, pattern, _ := strings.Cut(rule, "~")
	ways := read | write
	if letters != "" {
		ways = 0
		for _, letter := range lower(letters[1:]) {
			way := map[rune]access{'r': read, 'w': write}[letter]
			if way == 0 || ways&way != 0 {
				return errSyntax
			}
			ways |= way
		}
	}
	if ways == 0 || hasSpace(pattern) {
		return errSyntax
	}
	if i := slices.IndexFunc(s.keys, func(k keyPattern) bool { return string(k.pattern) == pattern }); i >= 0 {
		s.keys[i].access |= ways
	} else {
		s.keys = append(s.keys, keyPattern{[]byte(pattern), ways})
	}
	return nil
}

func (s *Selector) addChannels(pattern string) error {
	switch {
	case s.allChannels:
		return errAfterAllChan
	case hasSpace(pattern):
		return errSyntax
	case !slices.ContainsFunc(s.channels, func(c []byte) bool { return string(c) == pattern }):
		s.channels = append(s.channels, []byte(pattern))
	}
	return nil
}

// changeCommands takes a rule in lower case, such as +get, -@admin or +select|0.
func (s *Selector) changeCommands(rule string) error {
	allow, name := rule[0] == '+', rule[1:]
	command := spec.Named(name)
	switch last := strings.LastIndexByte(name, '|'); {
	case strings.HasPrefix(name, "@"):
		category, found := Category(name[1:])
		if !found {
			return errUnknown
		}
		for _, c := range spec.All() {
			if c.Categories&category != 0 {
				s.set(c, allow)
			}
		}
	case command != nil:
		s.set(command, allow)
		for _, sub := range command.Subcommands {
			s.set(sub, allow)
		}
	case spec.Lacks(name) && !hasSpace(name): // Rules that were written for Redis still load.
	case !allow || last < 0:
		return errUnknown
	default:
		if err := s.allowFirstArg(spec.Named(name[:last]), name[last+1:]); err != nil {
			return err
		}
	}
	s.commandRules = slices.DeleteFunc(s.commandRules, func(old string) bool { return old[1:] == name || strings.HasPrefix(old[1:], name+"|") })
	s.commandRules = append(s.commandRules, rule)
	return nil
}

func (s *Selector) set(c *spec.Command, allow bool) {
	s.allowed[c.ID] = allow
	delete(s.firstArgs, c)
}

func (s *Selector) allowFirstArg(c *spec.Command, arg string) error {
	switch {
	case c == nil:
		return errUnknown
	case c.Parent != nil:
		return errNestedArg
	case arg == "" || hasSpace(arg):
		return errSyntax
	case c.Subcommands != nil:
		return errUnknown
	case s.firstArgs == nil:
		s.firstArgs = map[*spec.Command][]string{}
	}
	s.firstArgs[c] = append(s.firstArgs[c], arg)
	return nil
}

// Category returns the category with a name, in any letter case.
func Category(name string) (category spec.Category, found bool) {
	i := slices.Index(CategoryNames(), lower(name))
	return 1 << max(i, 0), i >= 0
}

// CategoryNames returns the names of all the categories.
func CategoryNames() []string { return (^spec.Category(0)).Names() }

// Commands returns the rules about commands.
func (s *Selector) Commands() string {
	start := "-@all"
	if s.fromAll {
		start = "+@all"
	}
	return strings.Join(append([]string{start}, s.commandRules...), " ")
}

// Keys returns the rules about keys.
func (s *Selector) Keys() string {
	if s.allKeys {
		return "~*"
	}
	var rules []string
	for _, k := range s.keys {
		rule := [...]string{read: "%R~", write: "%W~", read | write: "~"}[k.access] + string(k.pattern)
		if rule == "~*" { // That would read back as allkeys, which no other pattern may follow.
			rule = "%RW~*"
		}
		rules = append(rules, rule)
	}
	return strings.Join(rules, " ")
}

// Channels returns the rules about channels.
func (s *Selector) Channels() string {
	if s.allChannels {
		return "&*"
	}
	var rules []string
	for _, pattern := range s.channels {
		rules = append(rules, "&"+string(pattern))
	}
	return strings.Join(rules, " ")
}

func (s *Selector) String() string {
	parts := []string{s.Keys(), "resetchannels", s.Channels(), s.Commands()}
	if s.allChannels {
		parts[1] = ""
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

func (s *Selector) clone() Selector {
	clone := *s
	clone.commandRules, clone.allowed = slices.Clone(s.commandRules), slices.Clone(s.allowed)
	clone.keys, clone.channels, clone.firstArgs = slices.Clone(s.keys), slices.Clone(s.channels), nil
	for c, args := range s.firstArgs {
		for _, arg := range args {
			_ = clone.allowFirstArg(c, arg) // It was allowed before.
		}
	}
	return clone
}
